"""What pages are built from. Each part adds itself to the element whose `with` block it is called in.

`text`: headings, sections, messages, badges and facts. `controls`: links, buttons, tabs, forms and dialogs.
`grid`, `charts` and `graph` show data, and `figures` writes numbers and times. All take text as text.
"""
