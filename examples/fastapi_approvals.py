"""Streams a run as JSON Lines, and takes its approvals on a second route.

Start it with `APP_TOKEN=... uvicorn fastapi_approvals:app`, and send that as a bearer token.
"""

import json
import os
import secrets
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Body, Depends, FastAPI, Header, HTTPException
from fastapi.responses import StreamingResponse

from hintloop import CodingAgent

TOKEN = os.environ["APP_TOKEN"]


def authorised(authorization: Annotated[str, Header()] = "") -> None:
    if not secrets.compare_digest(authorization.encode(), f"Bearer {TOKEN}".encode()):
        raise HTTPException(401)


app = FastAPI(dependencies=[Depends(authorised)])
agents: set[CodingAgent] = set()


@app.post("/runs")
async def start(prompt: Annotated[str, Body(embed=True, pattern=r"\S")]) -> StreamingResponse:
    async def lines() -> AsyncIterator[str]:
        async with CodingAgent(permission_mode="ask", wait_for_approval=True) as agent:
            agents.add(agent)
            try:
                async for event in agent.run(prompt):  # a client that leaves cancels the run
                    yield json.dumps(event.to_dict()) + "\n"
            finally:
                agents.discard(agent)

    return StreamingResponse(lines(), media_type="application/jsonl")


@app.post("/approvals/{request_id}")
async def answer(request_id: str, allow: Annotated[bool, Body(embed=True)]) -> None:
    if not any(agent.respond(request_id, allow) for agent in agents):
        raise HTTPException(404)
