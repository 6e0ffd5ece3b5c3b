"""Every module here is imported, and declares its pages with `frame.page`."""
