from hintloop.cli import main

raise SystemExit(main())
