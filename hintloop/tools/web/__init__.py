"""What WebFetch and WebSearch are made of. Unlike the other tools, they run on the host."""
