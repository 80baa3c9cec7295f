"""Stand-ins for /proc, /sys and cgroup hierarchies."""


def write_tree(root, files):
    """Writes each file at once, as a daemon may be reading. A name that ends in / is a folder."""
    for name, text in files.items():
        path = root / name
        if name.endswith("/"):
            path.mkdir(parents=True, exist_ok=True)
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        new = path.with_name(path.name + ".new")
        new.write_text(text)
        new.replace(path)
    return root
