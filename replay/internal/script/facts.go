package script

import (
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"math"
	"os"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/schema"
)

// surveyResults is what a survey learns.
type surveyResults struct {
	// outcomes has a row for each event, and so is a file: it says how wildcards and cancellations ended.
	outcomes    *os.File
	firstRows   []int64
	eventLimits []int64      // how many of each rank's events are read
	cancels     map[int]bool // the ranks that cancelled anything
	selfSends   map[int]bool
	usages      map[[2]int64]*Usage
	// collectivesOverlap says that a thread overtook a collective call. All ranks must then make theirs without waiting.
	collectivesOverlap   bool
	incomplete           bool
	unmatched            map[messageEnd]bool
	unmatchedCollectives map[Channel]bool // collective calls that some member never made
}

// Usage is what other ranks do with some exposed memory.
type Usage struct {
	Accessed      bool
	Element       *datatype.Element // that they move or calculate with, if it is always the same
	Numeric       bool              // they calculate with it
	Watched       bool              // the target waits for values in it
	granularity   int64             // the smallest element that they write
	low, high     int64             // the offsets that they reach
	accessedEarly bool              // some access is not ordered after the target's first chance to store
}

// messageEnd is one side of a message. Request is 0 unless it was persistent.
type messageEnd struct {
	rank         int
	seq, request int64
	side         Side
}

// backlog is the sends of a channel that no receive has met yet, or the other way round.
type backlog struct {
	sends    []messageEnd
	receives int
}

const outcomeSize = 24

func (f *surveyResults) open(scratch string, processes []*schema.Process) (err error) {
	*f = surveyResults{cancels: map[int]bool{}, selfSends: map[int]bool{}, usages: map[[2]int64]*Usage{},
		unmatched: map[messageEnd]bool{}, unmatchedCollectives: map[Channel]bool{}, firstRows: []int64{0}}
	for i, process := range processes {
		f.firstRows = append(f.firstRows, f.firstRows[i]+process.Rows.Events+1)
		f.eventLimits = append(f.eventLimits, math.MaxInt64)
		f.incomplete = f.incomplete || process.Ending != schema.EndingFinalized
	}
	f.outcomes, err = os.CreateTemp(scratch, "outcomes")
	if err != nil {
		return err
	}
	return os.Remove(f.outcomes.Name())
}

func (r *rank) outcomeAt(seq int64) int64 {
	return (r.firstRows[r.index] + min(max(seq, 0), r.process.Rows.Events)) * outcomeSize
}

func (r *rank) keepOutcome(completion schema.Completion) {
	row, _ := binary.Append(nil, binary.LittleEndian, []int64{int64(completion.Outcome) + 1, completion.Source, completion.Tag})
	_, err := r.outcomes.WriteAt(row, r.outcomeAt(completion.Request))
	r.fail(err)
}

// outcome returns how the request that a call made is going to end, if the survey kept that.
func (r *rank) outcome(seq int64) (completion schema.Completion, known bool) {
	var row [outcomeSize]byte
	if r.surveying {
		return completion, false
	}
	if _, err := r.outcomes.ReadAt(row[:], r.outcomeAt(seq)); !errors.Is(err, io.EOF) {
		r.fail(err)
	}
	field := func(i int) int64 { return int64(binary.LittleEndian.Uint64(row[8*i:])) }
	return schema.Completion{Outcome: schema.Outcome(field(0) - 1), Source: field(1), Tag: field(2)}, field(0) != 0
}

// countMessage pairs the messages of a job that did not finish, to find those whose other half is missing.
func (p *pass) countMessage(channel Channel, one messageEnd) (matched bool) {
	if !p.surveying || !p.incomplete {
		return true
	}
	queue := p.channels[channel]
	if queue == nil {
		queue = &backlog{}
		p.channels[channel] = queue
	}
	switch {
	case one.side == Sends && queue.receives > 0:
		queue.receives, matched = queue.receives-1, true
	case one.side == Sends:
		queue.sends = append(queue.sends, one)
	case len(queue.sends) > 0:
		queue.sends, matched = queue.sends[1:], true
	default:
		queue.receives++
	}
	if queue.receives == 0 && len(queue.sends) == 0 {
		delete(p.channels, channel)
	}
	return matched
}

func (p *pass) findUnmatched() {
	for channel := range p.collectives {
		p.unmatchedCollectives[channel] = true
	}
	for _, r := range p.ranks {
		for _, one := range slices.SortedFunc(maps.Keys(r.receiving), func(a, b messageEnd) int { return int(a.seq - b.seq) }) {
			if op := r.receiving[one]; op.Source < 0 || op.SourceTag == schema.Any || !p.countMessage(r.incoming(op), one) {
				p.unmatched[one] = true
			}
		}
	}
	for _, queue := range p.channels {
		for _, one := range queue.sends {
			p.unmatched[one] = true
		}
	}
}

// keepData notes where the trace has the operands of an earlier call, which could not show them itself.
func (r *rank) keepData(seq, source int64) {
	if r.surveying {
		r.keepOutcome(schema.Completion{Request: seq, Source: source})
	}
}
