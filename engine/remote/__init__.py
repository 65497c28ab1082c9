"""Runs in another process: plain data goes each way, and nothing depends on what stays there."""

from engine.remote.engine import RemoteEngine
from engine.remote.messages import Message, WorkOrder
from engine.remote.worker import serve

__all__ = ["Message", "RemoteEngine", "WorkOrder", "serve"]
