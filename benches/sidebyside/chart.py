"""Each row's ratio to its best rival, as a bar chart in SVG."""

from html import escape

from .results import Result, is_speed_against_peers

WIDTH, LABELS, BARS, TOP, LINE = 920, 345, 380, 64, 22


def chart(results: list[Result]) -> str:
    bars = [
        (result, ratio)
        for result in results
        if is_speed_against_peers(result.row) and (ratio := result.ratio())
    ]
    unit = BARS / max([1.0, *(max(ratio, result.row.target) for result, ratio in bars)])
    bottom = TOP + LINE * len(bars)
    parts = [
        (
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 16}"'
            ' font-family="sans-serif" font-size="13" fill="#1f2328">'
        ),
        '<rect width="100%" height="100%" fill="white"/>',
        (
            '<text x="16" y="24" font-size="16" font-weight="bold">'
            "How many times better than the best peer larder is</text>"
        ),
        (
            '<text x="16" y="44" fill="#59636e">The dashed line is level with that peer.'
            " A tick is the row's target; an orange bar falls short of it.</text>"
        ),
    ]
    for index, (result, ratio) in enumerate(bars):
        top, row = TOP + LINE * index, result.row
        colour = "#2f6fb3" if result.meets_target() else "#d9822b"
        parts += [
            f'<text x="{LABELS - 8}" y="{top + 13}" text-anchor="end">{escape(row.title)}</text>',
            (
                f'<rect x="{LABELS}" y="{top + 1}" width="{unit * ratio:.1f}" height="16"'
                f' fill="{colour}"/>'
            ),
            f'<rect x="{LABELS + unit * row.target - 1:.1f}" y="{top}" width="2" height="18"/>',
            f'<text x="{LABELS + BARS + 12}" y="{top + 13}">{ratio:.2f}x {result.best_rival()}</text>',
        ]
    level = (
        f'<path d="M{LABELS + unit:.1f} {TOP - 6}V{bottom}" stroke="#1f2328" stroke-dasharray="3"/>'
    )
    return "\n".join([*parts, level, "</svg>\n"])
