"""ELAN and Praat files, written without the library that reads them."""

from itertools import count
from xml.sax.saxutils import escape


def write_eaf(path, tiers, media=(), **attributes):
    """`tiers` is name -> (start_s, end_s, text) each, where a time may be None; or, for a tier that refers
    to its parent, (the parent's nth annotation, text). `attributes` is name -> a tier's XML attributes.
    `media` are (URL, origin in ms).
    """
    slots, body, numbers, ids = [], "", count(1), {}
    for name, annotations in tiers.items():
        own = {"LINGUISTIC_TYPE_REF": "plain", "TIER_ID": name} | attributes.get(name, {})
        body += "<TIER " + " ".join(f'{key}="{value}"' for key, value in own.items()) + ">\n"
        for nth, (*where, text) in enumerate(annotations):
            ids[name, nth] = f"a{next(numbers)}"
            if len(where) == 1:
                tag, place = "REF_ANNOTATION", f'ANNOTATION_REF="{ids[own["PARENT_REF"], where[0]]}"'
            else:
                # A boundary with no time is shared with the annotation before.
                slots += where[1:] if where[0] is None and nth else where
                tag = "ALIGNABLE_ANNOTATION"
                place = f'TIME_SLOT_REF1="ts{len(slots) - 1}" TIME_SLOT_REF2="ts{len(slots)}"'
            value = f"<ANNOTATION_VALUE>{escape(text)}</ANNOTATION_VALUE>"
            body += (
                f'<ANNOTATION><{tag} ANNOTATION_ID="{ids[name, nth]}" {place}>{value}</{tag}></ANNOTATION>\n'
            )
        body += "</TIER>\n"
    times = ("" if time_s is None else f' TIME_VALUE="{round(time_s * 1000)}"' for time_s in slots)
    order = "".join(f'<TIME_SLOT TIME_SLOT_ID="ts{at}"{time}/>\n' for at, time in enumerate(times, 1))
    links = "".join(f'<MEDIA_DESCRIPTOR MEDIA_URL="{url}" TIME_ORIGIN="{origin}"/>' for url, origin in media)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        '<?xml version="1.0" encoding="UTF-8"?>\n<ANNOTATION_DOCUMENT VERSION="3.0">\n'
        f'<HEADER TIME_UNITS="milliseconds">{links}</HEADER>\n<TIME_ORDER>\n{order}</TIME_ORDER>\n{body}'
        '<LINGUISTIC_TYPE LINGUISTIC_TYPE_ID="plain"/>\n'
        '<LINGUISTIC_TYPE LINGUISTIC_TYPE_ID="coded" CONTROLLED_VOCABULARY_REF="codes"/>\n'
        "</ANNOTATION_DOCUMENT>\n",
        encoding="utf-8",
    )


def write_textgrid(path, tiers, *, short=False, encoding="utf-8", newline="\n"):
    """`tiers` is name -> (start_s, end_s, text) each, or (time_s, text) for points."""
    rows = [
        ("xmin = ", 0),
        ("xmax = ", 60),
        ("tiers? ", "<exists>"),
        ("size = ", len(tiers)),
        ("item []:", ""),
    ]
    for nth, (name, entries) in enumerate(tiers.items(), 1):
        is_points = len(entries[0]) == 2
        kind, keys = ("points", ("number", "mark")) if is_points else ("intervals", ("xmin", "xmax", "text"))
        rows += [(f"item [{nth}]:", ""), ("class = ", '"TextTier"' if is_points else '"IntervalTier"')]
        rows += [("name = ", f'"{name}"'), *rows[:2], (f"{kind}: size = ", len(entries))]
        for at, (*times, text) in enumerate(entries, 1):
            values = [*times, '"' + text.replace('"', '""') + '"']
            rows += [
                (f"{kind} [{at}]:", ""),
                *((f"{key} = ", own) for key, own in zip(keys, values, strict=True)),
            ]
    lines = [f"{value}" if short else f"{key}{value} " for key, value in rows if value != "" or not short]
    header = 'File type = "ooTextFile"\nObject class = "TextGrid"\n\n'
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(header + "\n".join(lines) + "\n", encoding=encoding, newline=newline)
