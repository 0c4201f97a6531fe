"""The loop. Read `turns`, then `requests` and `executor`: the rest serves those three.

A run       driver, channel, context, result
A turn      turns, requests, executor, authorise, finishing, structured_output
A call      call_host, subagents, side_requests, hook_runner, hook_commands
History     session, system_prompt, compaction, summary, recovery, undo
An agent    options, assembly
"""
