"""An index behind HTTP. It needs the `server` extra."""
