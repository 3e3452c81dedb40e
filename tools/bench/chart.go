package main

import (
	"fmt"
	"html"
	"math"
	"slices"
	"strings"
)

// The chart's layout, in pixels.
const (
	chartWidth          = 900
	labelsEnd           = 430
	plotLeft, plotRight = 450, 820
	plotTop, rowHeight  = 84, 22
	footHeight          = 36
)

// The chart has a ground of its own, since a page's theme need not be the browser's.
const chartStyle = `<style>
text { font: 12px system-ui, sans-serif; fill: #1f2328 }
.title { font-size: 15px; font-weight: 600 }
.faint { fill: #59636e }
.ground { fill: #ffffff }
.band { fill: #f3f5f7 }
.grid { stroke: #d1d9e0 }
.even { stroke: #59636e }
.target { stroke: #1f2328; stroke-width: 2 }
.met { fill: #0969da }
.missed { fill: #cf5200 }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 }
  .faint { fill: #9198a1 }
  .ground { fill: #0d1117 }
  .band { fill: #171d26 }
  .grid { stroke: #303843 }
  .even { stroke: #9198a1 }
  .target { stroke: #e6edf3 }
  .met { fill: #58a6ff }
  .missed { fill: #ff9a4d }
}
</style>
`

type canvas struct{ strings.Builder }

func (c *canvas) text(class, anchor string, x, y float64, words string) {
	fmt.Fprintf(c, `<text class="%s" text-anchor="%s" x="%.1f" y="%.1f">%s</text>`+"\n", class, anchor, x, y+4, html.EscapeString(words))
}

func (c *canvas) upright(class string, x, top, bottom float64) {
	fmt.Fprintf(c, `<path class="%s" d="M%.1f %.1fV%.1f"/>`+"\n", class, x, top, bottom)
}

// mark differs in shape as well as in colour.
func (c *canvas) mark(met bool, x, y float64) {
	if met {
		fmt.Fprintf(c, `<circle class="met" cx="%.1f" cy="%.1f" r="4.5"/>`+"\n", x, y)
	} else {
		fmt.Fprintf(c, `<path class="missed" d="M%.1f %.1fl6 6l-6 6l-6 -6z"/>`+"\n", x, y-6)
	}
}

// chart draws, on a logarithmic scale, each ratio that has an upper limit for its target.
func chart(rows []row) string {
	rows = slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return r.AtMost == 0 })
	least, most := -1.0, 1.0 // powers of ten
	for _, r := range rows {
		least = min(least, math.Floor(math.Log10(min(r.Ratio, r.AtMost))))
		most = max(most, math.Ceil(math.Log10(max(r.Ratio, r.AtMost))))
	}
	x := func(ratio float64) float64 {
		return plotLeft + (math.Log10(ratio)-least)/(most-least)*(plotRight-plotLeft)
	}
	y := func(i int) float64 { return plotTop + (float64(i)+0.5)*rowHeight }
	bottom := float64(plotTop + len(rows)*rowHeight)

	const title = "roost as a multiple of its baseline; further left is better"
	var c canvas
	fmt.Fprintf(&c, `<svg xmlns="http://www.w3.org/2000/svg" role="img" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d">`+"\n", chartWidth, int(bottom)+footHeight)
	fmt.Fprintf(&c, "<title>%s</title>\n%s"+`<rect class="ground" width="100%%" height="100%%" rx="6"/>`+"\n", title, chartStyle)
	c.text("title", "start", 16, 22, title)
	c.mark(true, 22, 48)
	c.text("faint", "start", 34, 48, "target met")
	c.mark(false, 122, 48)
	c.text("faint", "start", 134, 48, "target missed")
	c.upright("target", 242, 40, 56)
	c.text("faint", "start", 252, 48, "target")

	for i := 0; i < len(rows); i += 2 {
		fmt.Fprintf(&c, `<rect class="band" x="8" y="%d" width="%d" height="%d"/>`+"\n", plotTop+i*rowHeight, chartWidth-16, rowHeight)
	}
	for power := least; power <= most; power++ {
		ratio, class := math.Pow(10, power), "grid"
		label := times(ratio)
		if power == 0 {
			class, label = "even", "baseline"
		}
		c.upright(class, x(ratio), plotTop, bottom)
		c.text("faint", "middle", x(ratio), plotTop-12, label)
		c.text("faint", "middle", x(ratio), bottom+14, times(ratio))
	}
	for i, r := range rows {
		c.text("label", "end", labelsEnd, y(i), strings.ReplaceAll(r.Measure, "`", ""))
		c.upright("target", x(r.AtMost), y(i)-8, y(i)+8)
		c.mark(r.Met, x(r.Ratio), y(i))
		c.text("label", "end", chartWidth-16, y(i), times(r.Ratio))
	}
	return c.String() + "</svg>\n"
}
