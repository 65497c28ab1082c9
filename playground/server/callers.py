"""Who is calling, as Gradio knows it."""

from gradio.context import LocalContext

from playground.server.jobs import Caller


def current_caller() -> Caller:
    """Call it inside one of Gradio's events."""
    request, blocks = LocalContext.request.get(), LocalContext.blocks.get()
    assert request is not None
    assert blocks is not None
    session = str(request.session_hash)

    def has_unread() -> bool:
        # Gradio holds a session's messages, without bound, until its client fetches them.
        messages = blocks._queue.pending_messages_per_session.get(session)
        return messages is None or not messages.empty()

    return Caller(session, has_unread)
