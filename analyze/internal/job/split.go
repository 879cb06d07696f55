package job

import (
	"errors"
	"math"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/analyze/internal/parcel"
	"github.com/verbatim-hpc/verbatim/schema"
)

// A job is split by giving each checker a block of its ranks to read. A message is judged where its
// receiver is read, and a collective where one of its members is. An operation that is judged
// elsewhere goes there as a copy, and its verdict comes back.

// Checkers are those that share a check.
type Checkers interface {
	// Place returns this checker's index, and how many there are.
	Place() (index, count int)
	// Exchange gives each checker its message, and returns what each has for this one. All call it equally often.
	Exchange(messages [][]byte) ([][]byte, error)
}

var (
	// ErrEntangled says that a finding would depend on the order in which ranks of different shares
	// are read, so that one checker must read them all. Every checker gets it, or none.
	ErrEntangled = errors.New("the job cannot be split")
	// ErrElsewhere says that another checker has failed.
	ErrElsewhere = errors.New("another process of this check has failed")
)

// Divisible reports whether each rank can be read without knowing how far the others have got. That
// is not so for exposed memory and UCP, or to say whom the ranks of a stopped job waited for.
func Divisible(processes []*schema.Process) bool {
	return len(processes) > 1 && int64(len(processes)) == processes[0].Size && !slices.ContainsFunc(processes, func(p *schema.Process) bool {
		return p.Rank < 0 || p.Ending != schema.EndingFinalized || waits(p)
	})
}

// homesOf gives each rank to a checker, so that all have about as many events.
func homesOf(processes []*schema.Process, checkers int) []int {
	var total, before float64
	for _, process := range processes {
		total += float64(process.Rows.Events) + 1
	}
	homes := make([]int, len(processes))
	for rank, process := range processes {
		weight := float64(process.Rows.Events) + 1
		homes[rank], before = min(int((before+weight/2)/total*float64(checkers)), checkers-1), before+weight
	}
	return homes
}

// CheckShare is Check for this checker's share of a divisible job. It tells of the progress of all.
func CheckShare(trace *schema.Trace, processes []*schema.Process, ledger *model.Ledger, checkers Checkers, progress Progress) ([]Ending, error) {
	index, count := checkers.Place()
	j := newJob(processes, ledger, func(int64) {})
	s := &share{job: j, checkers: checkers, index: index, homes: homesOf(processes, count), neighbours: make([]neighbour, count),
		groups: map[int64]*group{}, processes: make([]model.Process, len(processes)), progress: progress}
	j.share, ledger.Returning = s, s.sendBack
	var own []*schema.Process
	for rank, process := range processes {
		if s.processes[rank] = (model.Process{Process: process, Trace: trace, Ledger: ledger}); s.homes[rank] == index {
			own = append(own, process)
		}
	}
	ledger.Fail(j.open(trace, own))
	if err := s.takeRounds(); err != nil {
		return nil, err
	}
	endings := j.endings()
	s.entangled = s.entangled || j.matcher.Uncertain()
	j.finish()
	for _, g := range s.groups {
		s.entangled = s.entangled || g.OutOfStep
	}
	if _, err := s.exchange(standing{}); err != nil {
		return nil, err
	}
	// The last verdicts have come back only now, and may entangle it too.
	ledger.Flush()
	_, err := s.exchange(standing{})
	return endings, err
}

// standing is what a checker tells all others after a round.
type standing struct {
	events int64 // that it took
	// reach is the time that it would like to get to next. Nobody goes further than the least, since
	// what one reads early another must hold.
	reach   int64
	reading bool
}

// A round aims at so many events, and at a turn for each rank. More would leave the cache before they
// are judged. With fewer, the checkers would mostly wait for each other.
const eventsPerRound = 1 << 12

func (s *share) takeRounds() error {
	f := newFeed(s.job.inOrder)
	defer f.close()
	aim := int64(max(eventsPerRound, eventsPerTurn*len(s.job.inOrder)))
	for until, pace := int64(math.MinInt64), int64(1); ; {
		events, err := s.job.takeTurns(f, until, 2*aim)
		s.job.ledger.Fail(err)
		own, earliest := standing{events: events}, int64(math.MaxInt64)
		if next := f.peek(); next != nil {
			own.reading, earliest = true, next.time
		}
		if own.events > aim {
			pace -= pace / 4
		} else if own.events > 0 {
			pace = min(pace+pace/4+1+pace*min(aim/own.events/4, 16), 1<<50)
		}
		if own.reach = max(earliest+pace, earliest); !own.reading {
			s.sendUnfinished()
		}
		all, err := s.exchange(own)
		if err != nil {
			return err
		}
		if s.progress(all.events); !all.reading {
			return nil
		}
		until = all.reach
	}
}

// exchange ends a round, and returns the standing of all checkers together.
func (s *share) exchange(own standing) (all standing, err error) {
	outgoing := make([][]byte, len(s.neighbours))
	for i := range s.neighbours {
		n := &s.neighbours[i]
		n.out.Put(endOfRound, own.events, own.reach)
		n.out.PutFlags(own.reading, s.entangled, s.job.ledger.Err != nil)
		// The other may still be reading the last message while this one writes the next.
		outgoing[i], n.out.Bytes, n.sent = n.out.Bytes, n.sent[:0], n.out.Bytes
	}
	ownErr := s.job.ledger.Err
	incoming, err := s.checkers.Exchange(outgoing)
	if err != nil {
		return all, err
	}
	all.reach = math.MaxInt64
	var anyEntangled, anyFailed bool
	for i, message := range incoming {
		in := &s.neighbours[i].in
		in.Bytes = message
		s.unpack(i, in)
		all.events, all.reach = all.events+in.Take(), min(all.reach, in.Take())
		var reading, entangled, failed bool
		in.TakeFlags(&reading, &entangled, &failed)
		all.reading, anyEntangled, anyFailed = all.reading || reading, anyEntangled || entangled, anyFailed || failed
	}
	switch {
	case ownErr != nil:
		return all, ownErr
	case anyFailed:
		return all, ErrElsewhere
	case anyEntangled:
		return all, ErrEntangled
	}
	return all, nil
}

// neighbour is another checker.
type neighbour struct {
	out    parcel.Writer
	in     parcel.Reader
	sent   []byte
	groups map[*group]bool // that it has been told of
	guests []guest         // by its tickets
}
