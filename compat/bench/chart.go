package main

import (
	"fmt"
	"html"
	"math"
	"slices"
	"strings"
)

const (
	chartWidth, chartRowHeight, chartTop = 900, 26, 56
	// A bar starts at the goal, and has so many pixels for each doubling of the margin.
	chartGoalAt, chartDoubling = 560, 48
	chartFewest, chartMost     = -2, 4
)

// drawChart returns an SVG of how far each result is from its goal.
func drawChart(all []standing) []byte {
	judged := slices.DeleteFunc(slices.Clone(all), func(s standing) bool { return s.goal == 0 })
	place := func(margin float64) float64 {
		return chartGoalAt + chartDoubling*min(max(math.Log2(margin), chartFewest), chartMost)
	}
	bottom := chartTop + chartRowHeight*len(judged)
	svg := fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="13">
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="12" y="24" font-weight="bold">picokafka against each goal: further right is better</text>
`, chartWidth, bottom+12)
	for doublings := chartFewest; doublings <= chartMost; doublings++ {
		x, label, color := chartGoalAt+chartDoubling*doublings, fmt.Sprintf("%gx", math.Exp2(float64(doublings))), "#ddd"
		if doublings == 0 {
			label, color = "goal", "#222"
		}
		svg = fmt.Appendf(svg, `<path d="M%d %dV%d" stroke="%s"/><text x="%[1]d" y="%[5]d" text-anchor="middle" fill="#555">%s</text>`+"\n",
			x, chartTop-4, bottom, color, chartTop-10, label)
	}
	heading := ""
	for i, s := range judged {
		name := s.name
		if rest, isPart := strings.CutPrefix(name, "  "); isPart {
			name = heading + ", " + rest
		} else {
			heading, _, _ = strings.Cut(name, ", against")
		}
		y, x, color := chartTop+chartRowHeight*i, place(s.margin()), "#0f8b74"
		if s.margin() < 1 {
			color = "#c8442b"
		}
		svg = fmt.Appendf(svg, `<text x="12" y="%d">%s</text><rect x="%.0f" y="%d" width="%.0f" height="16" fill="%s"/><text x="%d" y="%[1]d" text-anchor="end">%[8]s</text>`+"\n",
			y+17, html.EscapeString(name), min(x, chartGoalAt), y+5, max(math.Abs(x-chartGoalAt), 2), color, chartWidth-12,
			html.EscapeString(s.format(s.result)+" / "+s.format(s.goal)))
	}
	return append(svg, "</svg>\n"...)
}
