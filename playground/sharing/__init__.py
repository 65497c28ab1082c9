"""What leaves the page and comes back: links, saved traces and other exports."""
