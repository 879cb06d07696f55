package splice

import (
	"errors"
	"io"
	"slices"

	"github.com/verbatim-hpc/verbatim/schema"
)

// log lists the messages and collectives that a process still has, in the order of posting.
type log struct {
	messages *messages
	lanes    []lane
	steps    []step
	// asked has the channels of steps that have no lanes yet, or never will.
	asked map[int][2]channel
}

type step struct {
	lanes [2]int32 // places in the log's list, counted from 1; 0 if there is no such half
	over  bool
}

func (l *log) add(op *operation) {
	l.steps = append(l.steps, step{})
	op.step = len(l.steps)
}

func (l *log) end(op *operation, cancelled, doubtful bool) {
	if l.steps[op.step-1].over = cancelled || !doubtful; !cancelled {
		l.place(op)
	}
}

func (l *log) place(op *operation) {
	for half, c := range op.Channels {
		if c.hasWildcard() {
			l.asked[op.step-1] = op.Channels
		} else if c.Comm != 0 {
			t := l.messages.tally(op, half)
			if t.index == 0 {
				l.lanes = append(l.lanes, lane{c, half})
				t.index = int32(len(l.lanes))
			}
			l.steps[op.step-1].lanes[half] = t.index
		}
	}
}

// survey is what a first reading of a process's events has found.
type survey struct {
	process *schema.Process
	past    []byte // the encoded history of what was discarded
	log
	comms         map[uint64]*comm // all that it has, or had in the events that are left
	extents       map[lane]extent
	firstBarrier  int64 // the number of the first in barriers, counted from 1
	barriers      []barrier
	neverReturned map[int64]openCall
	operations    int64
	lastSeq       int64
}

// extent is how far the operations of a lane go, by their numbers from 1.
type extent struct {
	discarded int64
	ripe      int64 // those up to here have completed, and nothing can come before them any more
	tangled   bool
}

// each visits a process's events.
func each(trace *schema.Trace, process *schema.Process, visit func(*schema.Event) error) error {
	events, err := trace.Events(process)
	for err == nil {
		var event *schema.Event
		if event, err = events.Next(); errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			err = visit(event)
		}
	}
	return err
}

func (s *survey) history() (*History, error) {
	h, err := Decode(s.past)
	if err == nil {
		h.Size, h.Messages.log = s.process.Size, &log{messages: &h.Messages, asked: map[int][2]channel{}}
	}
	return h, err
}

func newSurvey(trace *schema.Trace, process *schema.Process, final bool) (*survey, error) {
	s := &survey{process: process, comms: map[uint64]*comm{}, extents: map[lane]extent{}}
	payloads, err := trace.Payloads(process)
	if err != nil {
		return nil, err
	}
	if s.past, err = payloads.Bytes(process.Rows.PayloadBytes-process.Omissions.SummaryBytes, process.Omissions.SummaryBytes); err != nil {
		return nil, err
	}
	h, err := s.history()
	if err != nil {
		return nil, err
	}
	for _, c := range h.Comms {
		s.comms[c.Identity] = c
	}
	s.firstBarrier, h.Exposure.barriers = h.Exposure.Barriers+1, &s.barriers
	err = each(trace, process, func(event *schema.Event) error {
		if h.follow(event); event.Operation == schema.DefineComm {
			s.comms[h.Comms[event.Handle].Identity] = h.Comms[event.Handle]
		}
		s.lastSeq = max(s.lastSeq, event.Seq)
		return nil
	})
	s.measure(h, final)
	s.neverReturned, s.operations = h.Open, h.Operations
	return s, err
}

// measure finds the extents. At the end of a job, an operation that is pending has its place like any other.
func (s *survey) measure(h *History, final bool) {
	m := &h.Messages
	var robbers []channel // that have not said yet what they took
	for _, op := range m.Pending {
		switch {
		case op.step != 0:
			m.log.place(op)
		case final && op.Channels[receiving].hasWildcard():
			m.tangle(op)
		default:
			for half, c := range op.Channels {
				if c.Comm != 0 && final {
					m.tally(op, half).Count++
				} else if c.Comm != 0 {
					robbers = append(robbers, c)
				}
			}
		}
	}
	s.log = *m.log
	ripe, blocked := make([]int64, len(s.lanes)+1), make([]bool, len(s.lanes)+1)
	for i, step := range s.steps {
		if asked, found := s.asked[i]; found {
			robbers = append(robbers, asked[receiving])
		}
		for _, index := range step.lanes {
			if index == 0 || blocked[index] {
				continue
			}
			own := s.lanes[index-1].Channel
			if blocked[index] = !final && (!step.over || anyTakes(robbers, own)); !blocked[index] {
				ripe[index]++
			}
		}
	}
	for l, t := range m.Tallies {
		s.extents[l] = extent{t.Count, t.Count + ripe[t.index], t.Tangled || t.Shared && h.Overlapped || anyTakes(m.Robbers, l.Channel)}
	}
	s.messages = nil
}

func anyTakes(robbers []channel, c channel) bool {
	return slices.ContainsFunc(robbers, func(robber channel) bool { return robber.takes(c) })
}

// barrier returns the one with a number, if the events have it.
func (s *survey) barrier(number int64) (barrier, bool) {
	if at := number - s.firstBarrier; at >= 0 && at < int64(len(s.barriers)) {
		return s.barriers[at], true
	}
	return barrier{}, false
}
