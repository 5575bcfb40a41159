"""The figures as an SVG picture: a panel of bars for each measure."""

_PANEL_WIDTH, _PANEL_HEIGHT, _LABEL_WIDTH, _LONGEST_BAR, _LINE = 380, 175, 125, 195, 22


def chart(figures):
    parts = [part for place, panel in enumerate(figures.items()) for part in _panel(place, *panel)]
    size = f'width="{2 * _PANEL_WIDTH}" height="{(len(figures) + 1) // 2 * _PANEL_HEIGHT}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">',
            f'<rect {size} fill="white"/>',
            *parts,
            "</svg>\n",
        ]
    )


def _panel(place, measure, found):
    left, top = place % 2 * _PANEL_WIDTH + 10, place // 2 * _PANEL_HEIGHT + _LINE
    yield f'<text x="{left}" y="{top}" font-weight="bold">{measure} (less is better)</text>'
    for line, (name, figure) in enumerate(sorted(found.items(), key=lambda each: each[1]), 1):
        start, base, length = (
            left + _LABEL_WIDTH,
            top + line * _LINE,
            round(figure / max(found.values()) * _LONGEST_BAR),
        )
        colour = "#1f6feb" if name == "dbloupe" else "#afb8c1"
        yield f'<text x="{left}" y="{base}">{name}</text>'
        yield f'<rect x="{start}" y="{base - 13}" width="{length}" height="16" fill="{colour}"/>'
        yield f'<text x="{start + length + 6}" y="{base}">{figure:.3g}</text>'
