package history

import (
	"math"
	"slices"

	"github.com/anishathalye/porcupine"
)

// nextOffsetModel is a partition that takes only conditional appends. Its state is its next offset.
var nextOffsetModel = porcupine.Model{
	Init: func() any { return int64(0) },
	Step: func(state, input, _ any) (bool, any) {
		next, w := state.(int64), input.(Write)
		if w.Outcome == Mismatched {
			return *w.Match != next && w.Offset == next, next
		}
		return *w.Match == next && w.Offset == next, next + 1
	},
}

// checkConditionalAppends requires an order of the appends, refusals included, that keeps real time and explains every answer.
func (c *checker) checkConditionalAppends() {
	for _, log := range c.Logs {
		appends := c.conditionalAppends(log.Partition)
		if !porcupine.CheckOperations(nextOffsetModel, appends) {
			w := firstUnexplained(appends)
			c.report(NotLinearizable, "no order of the appends to %s explains write %d: it asked for offset %d, and was %s with %d",
				log.Partition, w.ID, *w.Match, w.Outcome, w.Offset)
		}
	}
}

// conditionalAppends settles unknown outcomes by the final log, which leaves the search no guess to make.
func (c *checker) conditionalAppends(p Partition) (appends []porcupine.Operation) {
	for _, w := range c.Writes {
		if w.Match == nil || w.Partition != p {
			continue
		}
		answered := w.Answered.Sub(c.Writes[0].Sent).Nanoseconds()
		if place := c.places[w.ID]; w.Outcome == Unknown && place != nil {
			w.Offset, answered = place.Offset, math.MaxInt64
		} else if w.Outcome == Unknown || w.Outcome == Refused {
			continue
		}
		appends = append(appends, porcupine.Operation{Input: w, Call: w.Sent.Sub(c.Writes[0].Sent).Nanoseconds(), Return: answered})
	}
	return appends
}

// firstUnexplained returns the append that was answered first, of those that the longest order leaves out.
func firstUnexplained(appends []porcupine.Operation) Write {
	_, info := porcupine.CheckOperationsVerbose(nextOffsetModel, appends, 0)
	var longest []int
	for _, order := range slices.Concat(info.PartialLinearizations()...) {
		if len(order) > len(longest) || len(order) == len(longest) && slices.Compare(order, longest) < 0 {
			longest = order
		}
	}
	explained := make([]bool, len(appends))
	for _, i := range longest {
		explained[i] = true
	}
	first := slices.Index(explained, false)
	for i, op := range appends {
		if !explained[i] && op.Return < appends[first].Return {
			first = i
		}
	}
	return appends[first].Input.(Write)
}
