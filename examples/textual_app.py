"""A full-screen front end: `python textual_app.py`. Esc stops a run."""

from textual import work
from textual.app import App, ComposeResult
from textual.widgets import Input, Log

from hintloop import CodingAgent, printable
from hintloop.events import ApprovalRequest, Error, TextDelta, ToolCall


class Chat(App[None]):
    BINDINGS = (("escape", "stop", "Stop"),)

    def __init__(self, agent: CodingAgent) -> None:
        super().__init__()
        self.agent, self.busy = agent, False

    def compose(self) -> ComposeResult:
        yield Log()
        yield Input(placeholder="Ask for a change")

    def on_mount(self) -> None:
        self.query_one(Input).focus()

    def on_input_submitted(self, entry: Input.Submitted) -> None:
        entry.input.clear()
        if waiting := self.agent.pending_approvals:
            self.agent.respond(waiting[0].id, allow=entry.value == "y", reason=entry.value)
        elif entry.value.strip():
            self.agent.steer(entry.value) if self.busy else self.converse(entry.value)

    def action_stop(self) -> None:
        self.agent.cancel()

    @work
    async def converse(self, prompt: str) -> None:
        log, self.busy = self.query_one(Log), True
        log.write(f"\n> {prompt}\n")
        async for event in self.agent.run(prompt):
            match event:
                case TextDelta(delta=text) | Error(error=text):
                    log.write(printable(text))
                case ToolCall(tool=name):
                    log.write(f"\n[{printable(name)}]\n")
                case ApprovalRequest(summary=summary):
                    log.write(f"{printable(summary)}? Type y, or a reason not to.\n")
        self.busy = False


if __name__ == "__main__":
    with CodingAgent(wait_for_approval=True) as agent:
        Chat(agent).run()
