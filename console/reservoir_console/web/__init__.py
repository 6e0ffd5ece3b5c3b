"""The web console, on NiceGUI. Each module in `pages/` declares pages; `pages/connectors.py` is a model.

    @page("/jobs", "Jobs", rule=Admin, nav=Nav("Build", 50, "schedule"))
    async def jobs(visit: Visit) -> None:
        heading("Jobs", "What runs, and how it went.")
        await visit.show(list_jobs, draw_jobs, every=2)  # `list_jobs(project, principal)` runs in a thread

- A page holds no logic. It calls what the commands call, always through `visit.show`, `visit.call` or
  `visit.work`, which check the session and keep the event loop free. Never keep rights between calls.
  What is slow and the same for everybody goes through one `polling.Poller`.
- Let a `ReservoirError` fly. The frame shows it in place of the page or region, under the form, or as a toast.
- Whatever picks the view lives in the URL: `visit.param`, `visit.remember`, `urls.url`. Opening a URL must
  change nothing. Link to another area's page through `urls.page_of`.
- Build from `parts/` and the classes at the top of `style.css`; there is no Tailwind. NiceGUI's inputs, selects
  and checkboxes are styled to match: give each a label. Whatever can be clicked is a `link` or a `button`.
- Users' text goes in as an element's text or as `element.props[name] = text`. It never goes into `ui.html`,
  `ui.markdown`, `ui.mermaid`, a slot's template, JavaScript, or the strings of `.props()`, `.classes()` and `.style()`.
- No route serves files or takes uploads. Hand a file over with `ui.download.content`.
- All pages are imported together, so import a slow library inside the function that needs it.

This package's `mount` must not import NiceGUI, which is loaded after the API is up.
"""
