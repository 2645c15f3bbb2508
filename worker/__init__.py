"""Background work: job handlers, the runtime that executes them, and webhook delivery."""
