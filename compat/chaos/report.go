package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/picokafka/picokafka/compat/chaos/internal/history"
)

// maxShown is how many anomalies of each kind are printed. All are saved.
const maxShown = 5

func printFigures(out io.Writer, h *history.History) {
	faults := map[string]int{}
	for _, kind := range h.Faults {
		faults[kind]++
	}
	fmt.Fprintln(out)
	for _, kind := range slices.Sorted(maps.Keys(faults)) {
		fmt.Fprintf(out, "%9d  %s\n", faults[kind], kind)
	}
	fmt.Fprintln(out)
	for _, f := range history.Figures(h) {
		fmt.Fprintf(out, "%9d  %s\n", f.Count, f.Name)
	}
}

func printAnomalies(out io.Writer, anomalies []history.Anomaly) {
	fmt.Fprintln(out)
	shown := map[history.Kind]int{}
	for _, a := range anomalies {
		if shown[a.Kind]++; shown[a.Kind] <= maxShown {
			fmt.Fprintln(out, a)
		}
	}
}

// saveHistory writes one item to a line, so that grep can follow a write through the files.
func saveHistory(dir string, h *history.History, anomalies []history.Anomaly) error {
	err := errors.Join(
		saveLines(dir, "anomalies", anomalies), saveLines(dir, "writes", h.Writes),
		saveLines(dir, "transactions", h.Transactions), saveLines(dir, "bookmarks", h.Bookmarks),
	)
	for _, reader := range h.Readers {
		err = errors.Join(err, saveLines(dir, "reads of "+reader.Name, reader.Reads))
	}
	for _, log := range h.Logs {
		err = errors.Join(err, saveLines(dir, fmt.Sprint("log of ", log.Topic, " ", log.Index), log.Entries))
	}
	return err
}

func saveLines[T any](dir, name string, items []T) error {
	file, err := os.Create(filepath.Join(dir, strings.ReplaceAll(name, " ", "-")+".jsonl"))
	if err != nil {
		return err
	}
	buffered := bufio.NewWriter(file)
	encoder := json.NewEncoder(buffered)
	for _, item := range items {
		if err = encoder.Encode(item); err != nil {
			break
		}
	}
	return errors.Join(err, buffered.Flush(), file.Close())
}
