package history

import (
	"slices"
	"strings"
	"testing"
	"time"
)

var (
	events = Partition{"events", 0}
	more   = Partition{"more", 0}
	copies = Partition{"copies", 0}
	slots  = Partition{"slots", 0}
)

// story is a history with no anomaly, and names for the parts that tests spoil.
type story struct {
	History
	now time.Time

	first, second, committed, committedElsewhere, aborted, inDoubt, neverStored WriteID
	won, mismatched, wonUnheard, wonLast                                        WriteID
}

func (s *story) log(p Partition) *Log {
	return &s.Logs[slices.IndexFunc(s.Logs, func(l Log) bool { return l.Partition == p })]
}

func (s *story) write(id WriteID) *Write { return &s.Writes[id-1] }

func (s *story) entry(id WriteID) *Entry {
	entries := s.log(s.write(id).Partition).Entries
	return &entries[slices.IndexFunc(entries, func(e Entry) bool { return e.Write == id })]
}

// markerAfter returns the marker of a transaction's last record in its partition.
func (s *story) markerAfter(id WriteID) *Entry {
	return &s.log(s.write(id).Partition).Entries[s.entry(id).Offset+1]
}

func (s *story) read(id WriteID) Read { return Read{s.write(id).Partition, s.entry(id).Offset, id} }

func (s *story) add(p Partition, e Entry) int64 {
	log := s.log(p)
	e.Offset = log.End
	log.Entries, log.End, log.Stable = append(log.Entries, e), log.End+1, log.End+1
	return e.Offset
}

// send adds a write that overlaps no other.
func (s *story) send(w Write) WriteID {
	s.now = s.now.Add(time.Second)
	w.ID, w.Sent, w.Answered = WriteID(len(s.Writes)+1), s.now, s.now.Add(time.Millisecond)
	s.Writes = append(s.Writes, w)
	return w.ID
}

func (s *story) store(w Write) WriteID {
	id, kind := s.send(w), Plain
	if w.Transaction != 0 {
		kind = Transactional
	}
	s.write(id).Outcome, s.write(id).Offset = Acknowledged, s.add(w.Partition, Entry{Kind: kind, Producer: int64(w.Transaction), Write: id})
	return id
}

func (s *story) transact(t Transaction, marker EntryKind, writes ...Write) (ids []WriteID) {
	t.ID = TransactionID(len(s.Transactions) + 1)
	s.Transactions = append(s.Transactions, t)
	for _, w := range writes {
		w.Transaction = t.ID
		ids = append(ids, s.store(w))
		s.add(w.Partition, Entry{Kind: marker, Producer: int64(t.ID)})
	}
	return ids
}

func (s *story) copy(id WriteID) {
	s.transact(Transaction{Outcome: Acknowledged}, CommitMarker, Write{Partition: copies, CopyOf: id})
}

// The readers of a story.
const (
	committedTail = iota
	uncommittedTail
	group
)

func newStory() *story {
	s := &story{now: time.Unix(0, 0)}
	s.Faults, s.Transfers, s.Copied = []string{"kill"}, 1, []string{"events"}
	s.Logs = []Log{{Partition: events}, {Partition: more}, {Partition: copies}, {Partition: slots}}
	s.first, s.second = s.store(Write{Writer: "p", Partition: events}), s.store(Write{Writer: "p", Partition: events})
	both := s.transact(Transaction{Outcome: Acknowledged}, CommitMarker, Write{Partition: events}, Write{Partition: more})
	s.committed, s.committedElsewhere = both[0], both[1]
	s.aborted = s.transact(Transaction{Outcome: Refused}, AbortMarker, Write{Partition: events})[0]
	s.transact(Transaction{Outcome: Refused, Abandoned: true}, AbortMarker, Write{Partition: more})
	s.inDoubt = s.transact(Transaction{Outcome: Unknown}, CommitMarker, Write{Partition: events}, Write{Partition: more})[0]
	s.transact(Transaction{Outcome: Unknown}, AbortMarker, Write{Partition: more})
	s.neverStored = s.send(Write{Partition: events, Outcome: Unknown})

	visible := []Read{s.read(s.first), s.read(s.second), s.read(s.committed), s.read(s.inDoubt)}
	s.transact(Transaction{Outcome: Refused}, AbortMarker, Write{Partition: copies, CopyOf: s.first})
	for _, r := range visible {
		s.copy(r.Write)
	}
	s.Readers = []Reader{
		committedTail:   {Name: "tail", CommittedOnly: true, Reads: slices.Clone(visible)},
		uncommittedTail: {Name: "dirty", Reads: append(slices.Clone(visible[:3]), s.read(s.aborted))},
		group:           {Name: "group", CommittedOnly: true, MayRepeat: true, Finished: []string{"events"}, Reads: slices.Concat(visible[:2], visible)},
	}
	for range leastRecords {
		s.Readers[group].Reads = append(s.Readers[group].Reads, visible[0])
		s.store(Write{Partition: more})
	}

	s.won = s.store(Write{Partition: slots, Match: new(int64(0))})
	s.wonUnheard = s.store(Write{Partition: slots, Match: new(int64(1))})
	s.write(s.wonUnheard).Outcome = Unknown
	s.mismatched = s.send(Write{Partition: slots, Match: new(int64(0)), Outcome: Mismatched, Offset: 1}) // Before the unheard one lands.
	s.send(Write{Partition: slots, Match: new(int64(2)), Outcome: Unknown})
	s.send(Write{Partition: slots, Match: new(int64(2)), Outcome: Refused})
	s.wonLast = s.store(Write{Partition: slots, Match: new(int64(2))})

	s.Bookmarks = []Bookmark{
		{Fetched: true, Offset: NoOffset, Outcome: Acknowledged},
		{Offset: 1, Outcome: Unknown}, {Offset: 2, Outcome: Acknowledged}, {Fetched: true, Offset: 1, Outcome: Acknowledged},
		{Fetched: true, Outcome: Unknown}, {Offset: 3, Outcome: Acknowledged}, {Fetched: true, Offset: 3, Outcome: Acknowledged},
	}
	return s
}

func TestDoubtAndRepeatsAreNoAnomalies(t *testing.T) {
	if anomalies := Check(&newStory().History); len(anomalies) > 0 {
		t.Fatal(anomalies)
	}
}

func TestCheckCatches(t *testing.T) {
	tail := func(s *story) *Reader { return &s.Readers[committedTail] }
	refuse := func(s *story, match, next int64) {
		s.send(Write{Partition: slots, Match: &match, Outcome: Mismatched, Offset: next})
	}
	fetch := func(s *story, offset int64) {
		s.Bookmarks = append(s.Bookmarks, Bookmark{Fetched: true, Offset: offset, Outcome: Acknowledged})
	}
	for _, tc := range []struct {
		name   string
		spoil  func(*story)
		kind   Kind
		detail string
	}{
		{"an acknowledged write that is gone", func(s *story) {
			s.send(Write{Partition: events, Outcome: Acknowledged, Offset: NoOffset})
		}, Lost, "was acknowledged, and is not in the log"},
		{"a hole in a log", func(s *story) { s.log(more).End++; s.store(Write{Partition: more}) }, Lost, "has nothing from offset"},
		{"a log that is short of its end", func(s *story) { s.log(more).End++ }, Lost, "was read up to"},
		{"a commit that became an abort", func(s *story) {
			s.markerAfter(s.committed).Kind, s.markerAfter(s.committedElsewhere).Kind = AbortMarker, AbortMarker
		}, Lost, "the commit of transaction 1"},
		{"a read that was not durable", func(s *story) { tail(s).Reads = append(tail(s).Reads, Read{events, 99, s.neverStored}) }, Lost, "does not have it"},
		{"a reader that skips", func(s *story) { tail(s).Reads = tail(s).Reads[1:] }, Lost, "tail was never given write 1 "},
		{"a dirty reader that skips an aborted record", func(s *story) { s.Readers[uncommittedTail].Reads[3] = s.read(s.inDoubt) }, Lost, "dirty was never given"},
		{"a group that stops short", func(s *story) { s.Readers[group].Reads = s.Readers[group].Reads[:2] }, Lost, "group was never given"},
		{"a record with no copy", func(s *story) { s.store(Write{Partition: events}) }, Lost, "the copier was never given"},
		{"a copy with no record", func(s *story) { s.copy(s.neverStored) }, Lost, "is a copy of"},
		{"a group's offset that goes back", func(s *story) { fetch(s, 2) }, Lost, "offset was 2"},
		{"a commit in doubt that lands twice", func(s *story) { fetch(s, 1) }, Lost, "offset was 1"},

		{"a write that is stored twice", func(s *story) { s.add(events, Entry{Kind: Plain, Write: s.first}) }, Duplicated, "is also at offset 0"},
		{"a reader that repeats", func(s *story) { tail(s).Reads = append(tail(s).Reads, s.read(s.second)) }, Duplicated, "tail was given"},
		{"a second copy", func(s *story) { s.copy(s.first) }, Duplicated, "the copier"},

		{"a writer's records that change places", func(s *story) {
			one, two := s.entry(s.first), s.entry(s.second)
			one.Write, two.Write = two.Write, one.Write
		}, Reordered, "which p sent later"},
		{"a write that overtakes an acknowledged one", func(s *story) { s.write(s.first).Sent = s.now }, Reordered, "acknowledged before"},
		{"a write that moves", func(s *story) { s.write(s.first).Offset = 99 }, Reordered, "acknowledged at offset 99"},
		{"a reader that goes backwards", func(s *story) { slices.Reverse(tail(s).Reads) }, Reordered, "tail was given"},

		{"a committed reader that sees an abort", func(s *story) { s.Readers[uncommittedTail].CommittedOnly = true }, AbortedRead, "dirty was given"},
		{"an abort that became a commit", func(s *story) { s.markerAfter(s.aborted).Kind = CommitMarker }, AbortedRead, "never asked to commit"},
		{"a copy of an aborted record", func(s *story) { s.copy(s.aborted) }, AbortedRead, "the copier"},

		{"two writers at one offset", func(s *story) { s.send(Write{Partition: events, Outcome: Acknowledged}) }, TwoAtOneOffset, "a writer was told"},
		{"a reader that saw another record", func(s *story) { tail(s).Reads[0].Write = s.neverStored }, TwoAtOneOffset, "tail was told"},
		{"a log that repeats an offset", func(s *story) { s.log(more).End--; s.store(Write{Partition: more}) }, TwoAtOneOffset, "more/0 has offset"},

		{"stored bytes that nobody sent", func(s *story) { s.add(more, Entry{Kind: Plain}) }, Phantom, "nobody sent"},
		{"a record in another partition", func(s *story) { s.add(more, Entry{Kind: Plain, Write: s.neverStored}) }, Phantom, "nobody sent"},
		{"read bytes that nobody sent", func(s *story) { tail(s).Reads[0].Write = 0 }, Phantom, "tail was given bytes"},
		{"a refused write that is stored", func(s *story) { s.write(s.first).Outcome = Refused }, Phantom, "was refused"},

		{"half of a transaction in doubt", func(s *story) { s.markerAfter(s.inDoubt).Kind = AbortMarker }, TornTransaction, "(unknown)"},
		{"a commit that lacks a record", func(s *story) { s.write(s.neverStored).Transaction = 1 }, TornTransaction, "transaction 1 "},

		{"a record with no marker", func(s *story) { s.markerAfter(s.aborted).Producer = 99 }, StuckTransaction, "no marker follows"},
		{"a stable offset that stays behind", func(s *story) { s.log(events).Stable-- }, StuckTransaction, "is stable up to"},
		{"a transaction that stays listed", func(s *story) { s.Unfinished = []string{"teller"} }, StuckTransaction, "teller"},

		{"a condition that is ignored", func(s *story) { *s.write(s.wonLast).Match = 1 }, NotLinearizable, "asked for offset 1, and was acknowledged with 2"},
		{"a condition that is ignored unheard", func(s *story) { s.write(s.wonLast).Outcome, *s.write(s.wonLast).Match = Unknown, 0 }, NotLinearizable, "was unknown"},
		{"a refusal of the right offset", func(s *story) { refuse(s, 3, 3) }, NotLinearizable, "asked for offset 3"},
		{"a refusal that is out of date", func(s *story) { refuse(s, 3, 2) }, NotLinearizable, "mismatched with 2"},
		{"a refusal for a write that was lost", func(s *story) { refuse(s, 3, 4) }, NotLinearizable, "mismatched with 4"},

		{"a run without faults", func(s *story) { s.Faults = nil }, NoProgress, "0 faults"},
		{"a run that did nothing", func(s *story) { s.History = History{} }, NoProgress, "0 records acknowledged"},
		{"a complaint", func(s *story) { s.Complaints = []Anomaly{{Crash, "node 2"}} }, Crash, "node 2"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			s := newStory()
			tc.spoil(s)
			anomalies := Check(&s.History)
			if !slices.ContainsFunc(anomalies, func(a Anomaly) bool { return a.Kind == tc.kind && strings.Contains(a.Detail, tc.detail) }) {
				t.Fatalf("got %q, want %s: %s", anomalies, tc.kind, tc.detail)
			}
		})
	}
}
