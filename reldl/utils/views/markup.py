"""HTML and SVG elements, in which every name and value stays text."""

from markupsafe import Markup

COLORS = ("#3987e5", "#dd6b20", "#1a9e78", "#b565d8", "#e0527a", "#a38a00", "#14a0b8", "#858585")
"""Mid tones, which stand out from white and from black. All else takes the colour of the page's text."""


def tag(name: str, /, *children: str, **attributes: object) -> Markup:
    """An element. Children and attribute values are escaped, unless they are elements themselves.

    >>> print(tag("text", "a < b", font_size=12.345, class_="note", fill=None))
    <text font-size="12.35" class="note">a &lt; b</text>
    """
    pairs = []
    for key, value in attributes.items():
        if value is not None:
            shown = round(value, 2) if isinstance(value, float) else value
            pairs.append(Markup(' {}="{}"').format(key.rstrip("_").replace("_", "-"), shown))
    return Markup("<{0}{1}>{2}</{0}>").format(name, Markup().join(pairs), Markup().join(children))


def svg(width: float, height: float, label: str, *children: str, **attributes: object) -> Markup:
    return tag(
        "svg",
        *children,
        viewBox=f"0 0 {width:.0f} {height:.0f}",
        width=round(width),
        role="img",
        aria_label=label,
        fill="currentColor",
        font_size=12,
        **attributes,
    )
