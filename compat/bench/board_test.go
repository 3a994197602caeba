package main

import (
	"encoding/xml"
	"regexp"
	"strings"
	"testing"
)

func TestAStandingIsTheMedianOfEachRoundsRatio(t *testing.T) {
	b := board{
		{"rate", targetPico}: {10, 40, 30, 8, 90}, {"rate", targetKafka}: {10, 10, 20, 16, 30},
		{"RSS", targetPico}: {49, 51, 52, 53, 40},
	}
	all := b.standings([]contest{
		beside("faster <b>", "rate", count, targetKafka, 1.5, false),
		beside("as a cost", "rate", count, targetKafka, 1.4, true),
		{"alone", "RSS", count, measure{}, 50, true},
		beside("with no peer", "rate", count, targetDisk, 1, false),
	})
	var out strings.Builder
	if err := printStandings(&out, "", all, true); err != nil {
		t.Fatal(err)
	}
	const want = `faster <b> 30 16 1.50x 0.50x to 4.00x >= 1.50x met as a cost 30 16 1.50x 0.50x to 4.00x <= 1.40x MISSED alone 51 51 40 to 53 <= 50 MISSED`
	if got := strings.Join(strings.Fields(out.String()), " "); !strings.HasSuffix(got, want) {
		t.Errorf("got %s", got)
	}

	var chart struct {
		Labels []string `xml:"text"`
	}
	if err := xml.Unmarshal(drawChart(all), &chart); err != nil {
		t.Fatal(err)
	}
	if labels := strings.Join(chart.Labels, "|"); !regexp.MustCompile(`faster <b>\|1.50x.*alone\|51`).MatchString(labels) {
		t.Errorf("the chart says %s", labels)
	}
}
