"""One module per system, each with a `PLUGIN`: what that system adds to the stack and to the demo."""
