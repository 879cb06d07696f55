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

// surveyResults is what the first pass learns for the second.
type surveyResults struct {
	// outcomes records how wildcard receives and cancelled requests ended. It has a row for each event of the job,
	// and then one for each run of a persistent request, which is too many to keep in memory.
	outcomes    *os.File
	firstRows   []int64             // each rank's first row in outcomes
	eventLimits []int64             // how many of each rank's events are read
	cancels     map[int]bool        // the ranks that cancelled anything
	selfSends   map[int]bool        // the ranks that sent a message to themselves
	usages      map[[2]int64]*Usage // by rank and exposure number, or by -1 and scope for a symmetric object
	// collectivesOverlap says that some thread made a call during another's collective call. All ranks must then use
	// the nonblocking forms, since those do not match the blocking ones.
	collectivesOverlap   bool
	incomplete           bool                // some rank did not finalize, or reading may stop before the end
	unmatched            map[messageEnd]bool // sends and receives that have no partner
	unmatchedCollectives map[Channel]bool    // collective calls that some member never made
}

// Usage summarises how an exposure is accessed over the whole job.
type Usage struct {
	Accessed      bool
	Element       *datatype.Element // the element type of the accesses, if all have the same
	Numeric       bool              // the memory holds numbers: operands, signals or values that are waited for
	Watched       bool              // the target waits for values in it
	granularity   int64             // the largest power of two, up to 8, that divides every access's offset and element size
	low, high     int64             // the range of offsets that are accessed
	accessedEarly bool              // some access may arrive before the target could initialise the memory
}

// messageEnd identifies a send or a receive. Its request is 0 unless it is persistent.
type messageEnd struct {
	rank         int
	seq, request int64
	side         Side
}

// backlog is a channel's sends that no receive has matched yet, or the number of receives that no send has.
type backlog struct {
	sends    []messageEnd
	receives int
}

// outcomeSize is the size of a row of outcomes: the outcome plus one, so that 0 means unknown; the source; and the tag.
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

// outcomeOffset returns the offset of an operation's or a run's row. The ranks' rows for runs alternate, since their
// numbers of runs are unknown.
func (r *rank) outcomeOffset(op *Op) int64 {
	if op.runNumber == 0 {
		return (r.firstRows[r.index] + min(max(op.Seq, 0), r.process.Rows.Events)) * outcomeSize
	}
	ranks := int64(len(r.Processes))
	return (r.firstRows[ranks] + op.runNumber*ranks + int64(r.index)) * outcomeSize
}

// keepOutcome records how an operation or a run completed.
func (r *rank) keepOutcome(op *Op, completion schema.Completion) {
	row, _ := binary.Append(nil, binary.LittleEndian, []int64{int64(completion.Outcome) + 1, completion.Source, completion.Tag})
	_, err := r.outcomes.WriteAt(row, r.outcomeOffset(op))
	r.fail(err)
}

// outcome returns how an operation or a run will complete, if the survey recorded that.
func (r *rank) outcome(op *Op) (completion schema.Completion, known bool) {
	var row [outcomeSize]byte
	if r.surveying {
		return completion, false
	}
	if _, err := r.outcomes.ReadAt(row[:], r.outcomeOffset(op)); !errors.Is(err, io.EOF) {
		r.fail(err)
	}
	field := func(i int) int64 { return int64(binary.LittleEndian.Uint64(row[8*i:])) }
	return schema.Completion{Outcome: schema.Outcome(field(0) - 1), Source: field(1), Tag: field(2)}, field(0) != 0
}

// countMessage pairs sends with receives during the survey of an incomplete job, to find those that have no partner. It
// reports whether this end found its partner.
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

// findUnmatched ends the survey by marking the messages and collective calls that lack a partner. A replay would hang
// in them.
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
