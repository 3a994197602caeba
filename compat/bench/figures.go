package main

import (
	"fmt"
	"math"
	"slices"
)

const diskWriteBytes = 8 * mib

// diskResult is in MiB/s.
type diskResult struct{ buffered, direct float64 }

// fastest is the rate to beat. Direct I/O may not have been measured.
func (d diskResult) fastest() float64 {
	if d.direct > d.buffered {
		return d.direct
	}
	return d.buffered
}

func verdict(measured, met bool) string {
	switch {
	case !measured:
		return "not measured"
	case met:
		return "met"
	default:
		return "MISSED"
	}
}

func figure(value float64, decimals int) string {
	if math.IsNaN(value) {
		return "-"
	}
	return fmt.Sprintf("%.*f", decimals, value)
}

func median[T any](rounds []T, of func(T) float64) float64 {
	if len(rounds) == 0 {
		return math.NaN()
	}
	values := make([]float64, len(rounds))
	for i, round := range rounds {
		values[i] = of(round)
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}
