package chart

import (
	"math"
	"slices"
	"strconv"

	"gonum.org/v1/plot"

	"github.com/volley/volley/bench/report"
)

// sizePlace returns a size's position on the logarithmic axis. Size 0 goes one step before size 1.
func sizePlace(size int) float64 { return math.Log2(max(float64(size), 0.5)) }

// sizeTicks marks the powers of two within sorted sizes, and labels as many as fit.
func sizeTicks(sizes []int) (ticks plot.ConstantTicks) {
	const mostNames = 8
	least, most := sizes[0], sizes[len(sizes)-1]
	span := sizePlace(most) - sizePlace(least)
	if span < 2 {
		return plot.ConstantTicks{{Value: sizePlace(least), Label: report.SizeText(least)}, {Value: sizePlace(most), Label: report.SizeText(most)}}
	}
	every := int(span)/mostNames + 1
	if least == 0 && every < 3 {
		ticks = append(ticks, plot.Tick{Value: sizePlace(0), Label: "0"})
	}
	for power := range 63 {
		if size := 1 << power; size >= least && size <= most {
			tick := plot.Tick{Value: float64(power)}
			if power%every == 0 {
				tick.Label = report.SizeText(size)
			}
			ticks = append(ticks, tick)
		}
	}
	return ticks
}

// scaleFigures makes an axis logarithmic if its data has a wide range and no zero. Otherwise the axis starts at zero.
func scaleFigures(axis *plot.Axis, linear bool) {
	const wide, tiny = 20, 1e-9
	var ticker plot.Ticker = plot.DefaultTicks{}
	if linear || axis.Min < tiny || axis.Max < wide*axis.Min {
		axis.Min, axis.Max = 0, 1.08*max(axis.Max, tiny)
	} else {
		axis.Scale, ticker = plot.LogScale{}, plot.LogTicks{}
		axis.Min, axis.Max = axis.Min/1.3, axis.Max*1.3
	}
	ticks := slices.DeleteFunc(ticker.Ticks(axis.Min, axis.Max), func(t plot.Tick) bool { return t.Value < axis.Min || t.Value > axis.Max })
	for i, tick := range ticks {
		if !tick.IsMinor() {
			ticks[i].Label = figureText(tick.Value)
		}
	}
	axis.Tick.Marker = plot.ConstantTicks(ticks)
}

// figureText has four significant digits at most, and no exponent.
func figureText(value float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 4, 64), 64) // it is a number
	if rounded < 1e-12 {
		return "0"
	}
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}
