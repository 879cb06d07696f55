package splice

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/lower"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// log lists the messages and collectives that a process still has, in the order of posting.
type log struct {
	messages *messages
	ends     []channelEnd
	postings []posting
	// asked has the channels of postings that have no ends yet, or never will.
	asked map[int][2]channel
}

type posting struct {
	ends [2]int32 // places in the log's list, counted from 1; 0 if there is no such half
	over bool
}

func (l *log) add(o *operation) {
	l.postings = append(l.postings, posting{})
	o.posting = len(l.postings)
}

func (l *log) end(o *operation, cancelled, doubtful bool) {
	l.postings[o.posting-1].over = cancelled || !doubtful
	if !cancelled {
		l.place(o)
	}
}

func (l *log) place(o *operation) {
	for half, c := range o.Channels {
		if c.hasWildcard() {
			l.asked[o.posting-1] = o.Channels
		} else if c.Comm != 0 {
			t := l.messages.tally(o, half)
			if t.index == 0 {
				l.ends = append(l.ends, channelEnd{c, half})
				t.index = int32(len(l.ends))
			}
			l.postings[o.posting-1].ends[half] = t.index
		}
	}
}

// survey is what a first reading of a process's events has found.
type survey struct {
	process *schema.Process
	groups  *op.Job
	past    []byte // the encoded history of what was discarded
	log
	comms         map[op.Scope]*comm // all that it has, or had in the events that are left
	extents       map[channelEnd]extent
	firstBarrier  int64 // the number of the first in barriers, counted from 1
	barriers      []barrier
	neverReturned map[int64]openCall
	operations    int64
	lastSeq       int64
}

// extent is how far the operations of a channel end go, by their numbers from 1.
type extent struct {
	discarded int64
	settled   int64 // those up to here have completed, and nothing can come before them any more
	unordered bool
}

func (s *survey) history() (*History, error) {
	h, err := decode(s.past, s.groups)
	if err == nil {
		h.Size, h.Messages.log = s.process.Size, &log{messages: &h.Messages, asked: map[int][2]channel{}}
	}
	return h, err
}

func newSurvey(trace *schema.Trace, process *schema.Process, groups *op.Job, final bool) (*survey, error) {
	s := &survey{process: process, groups: groups, comms: map[op.Scope]*comm{}, extents: map[channelEnd]extent{}}
	payloads, err := trace.Payloads(process)
	if err != nil {
		return nil, err
	}
	s.past, err = payloads.Bytes(process.Rows.PayloadBytes-process.Omissions.SummaryBytes, process.Omissions.SummaryBytes)
	if err != nil {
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
	err = lower.ReadEvents(trace, process, func(event *schema.Event) error {
		err := h.follow(event)
		if event.Operation == schema.DefineComm {
			s.comms[h.Comms[event.Handle].Identity] = h.Comms[event.Handle]
		}
		s.lastSeq = max(s.lastSeq, event.Seq)
		return err
	})
	s.measure(h, final)
	s.neverReturned, s.operations = h.Open, h.Operations
	return s, err
}

// measure finds the extents. At the end of a job, an operation that is pending has its place like any other.
func (s *survey) measure(h *History, final bool) {
	m := &h.Messages
	var unresolved []channel // that have not said yet what they took
	for _, o := range m.Pending {
		switch {
		case o.posting != 0:
			m.log.place(o)
		case final && o.Channels[receiving].hasWildcard():
			m.markUnordered(o)
		default:
			for half, c := range o.Channels {
				if c.Comm != 0 && final {
					m.tally(o, half).Count++
				} else if c.Comm != 0 {
					unresolved = append(unresolved, c)
				}
			}
		}
	}
	s.log = *m.log
	settled, blocked := make([]int64, len(s.ends)+1), make([]bool, len(s.ends)+1)
	for i, posting := range s.postings {
		if asked, found := s.asked[i]; found {
			unresolved = append(unresolved, asked[receiving])
		}
		for _, index := range posting.ends {
			if index == 0 || blocked[index] {
				continue
			}
			own := s.ends[index-1].Channel
			blocked[index] = !final && (!posting.over || anyTakes(unresolved, own))
			if !blocked[index] {
				settled[index]++
			}
		}
	}
	for l, t := range m.Tallies {
		s.extents[l] = extent{t.Count, t.Count + settled[t.index], t.Tangled || t.Shared && h.Overlapped || anyTakes(m.Robbers, l.Channel)}
	}
	s.messages = nil
}

func anyTakes(unresolved []channel, c channel) bool {
	return slices.ContainsFunc(unresolved, func(wildcard channel) bool { return wildcard.takes(c) })
}

// barrier returns the one with a number, or one whose identity is 0 if the events lack it.
func (s *survey) barrier(number int64) barrier {
	if at := number - s.firstBarrier; at >= 0 && at < int64(len(s.barriers)) {
		return s.barriers[at]
	}
	return barrier{}
}
