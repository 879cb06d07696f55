package splice

import (
	"math"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// log lists the messages and collectives that a process still has, in the order of posting.
type log struct {
	messages *messages
	ends     []channelEnd
	postings []posting
	// unmatched has the channels of postings that have no ends yet, or never will.
	unmatched map[int][2]channel
}

type posting struct {
	ends [2]int32 // places in the log's list, counted from 1; 0 if there is no such half
}

func (l *log) add(o *operation) {
	l.postings = append(l.postings, posting{})
	o.posting = len(l.postings)
}

func (l *log) assignEnds(o *operation) {
	for half, c := range o.Channels {
		if c.hasWildcard() {
			l.unmatched[o.posting-1] = o.Channels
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

// Survey is what a first reading of a process's events has found.
type Survey struct {
	rank, size int64
	start      int64 // the time of its first event
	groups     *op.Job
	past       []byte   // the encoded history of what was discarded
	history    *History // until it has read all
	log
	comms         map[op.Scope]*comm // all that it has, or had in the events that are left
	neverReturned map[int64]openCall
	outline       Outline
}

// Outline is what the other processes need to know of that.
type Outline struct {
	Rank    int64
	Comms   map[op.Scope]bool
	Extents map[channelEnd]extent
	Robbers []channel
	// FirstBarrier is the number of the first of Barriers, counted from 1.
	FirstBarrier int64
	Barriers     []barrier
	// These are set if it had begun to make a window, or to open a file, in what was discarded.
	HadWindows, HadFiles bool
	// UsesContent is set if the program sends or receives messages that are matched by their content.
	UsesContent bool
}

// extent is how far the operations of a channel end go, by their numbers from 1.
type extent struct {
	Discarded int64
	Settled   int64 // nothing can come before those up to here any more
	Unordered bool
}

func (s *Survey) decodePast() (*History, error) {
	h, err := decode(s.past, s.groups)
	if err == nil {
		h.Size = s.size
	}
	return h, err
}

// NewSurvey takes the encoded history of what was discarded. The surveys of one job share the groups.
func NewSurvey(process *schema.Process, past []byte, groups *op.Job) (*Survey, error) {
	s := &Survey{rank: process.Rank, size: process.Size, groups: groups, past: past, start: math.MaxInt64, comms: map[op.Scope]*comm{}}
	h, err := s.decodePast()
	if err != nil {
		return nil, err
	}
	for _, c := range h.Comms {
		s.comms[c.Identity] = c
	}
	s.outline = Outline{Rank: s.rank, FirstBarrier: h.Exposure.Barriers + 1, HadWindows: h.Exposure.HadWindows, HadFiles: h.HadFiles}
	s.history, s.log = h, log{messages: &h.Messages, unmatched: map[int][2]channel{}}
	h.Exposure.barriers, h.Messages.log = &s.outline.Barriers, &s.log
	return s, nil
}

// Take takes the process's next event.
func (s *Survey) Take(event *schema.Event) error {
	s.start = min(s.start, event.Start)
	err := s.history.follow(event)
	if event.Operation == schema.DefineComm {
		c := s.history.Comms[event.Handle]
		s.comms[c.Identity] = c
	}
	return err
}

// Outline ends the survey. An operation that is still pending has its place like any other.
func (s *Survey) Outline(jobIsRunning bool) *Outline {
	h, m := s.history, &s.history.Messages
	for _, o := range m.Pending {
		switch {
		case o.posting != 0:
			s.assignEnds(o)
		case o.Channels[receiving].hasWildcard():
			m.markUnordered(o)
		default:
			m.count(o)
		}
	}
	o, settled := &s.outline, s.settled()
	o.Comms, o.Extents = map[op.Scope]bool{}, map[channelEnd]extent{}
	for identity := range s.comms {
		o.Comms[identity] = true
	}
	for end, t := range m.Tallies {
		o.Extents[end] = extent{t.Count, t.Count + settled[t.index], t.Tangled || t.Shared && h.Overlapped || anyMatches(m.Robbers, end.Channel)}
	}
	o.UsesContent = h.Content.IsUsed
	if jobIsRunning {
		o.Robbers = m.Robbers
	}
	s.neverReturned, s.history, s.messages = h.Open, nil, nil
	return o
}

// settled counts, by channel end, the postings before the first wildcard that might yet turn out to belong among them.
func (s *Survey) settled() []int64 {
	var unresolved []channel
	settled := make([]int64, len(s.ends)+1)
	for i, posting := range s.postings {
		if asked, found := s.unmatched[i]; found {
			unresolved = append(unresolved, asked[receiving])
		}
		for half, index := range posting.ends {
			if index != 0 && (half == sending || !anyMatches(unresolved, s.ends[index-1].Channel)) {
				settled[index]++
			}
		}
	}
	return settled
}

func anyMatches(unresolved []channel, c channel) bool {
	return slices.ContainsFunc(unresolved, func(wildcard channel) bool { return wildcard.matches(c) })
}

// barrier returns the one with a number, or one whose identity is 0 if the events lack it.
func (o *Outline) barrier(number int64) barrier {
	if at := number - o.FirstBarrier; at >= 0 && at < int64(len(o.Barriers)) {
		return o.Barriers[at]
	}
	return barrier{}
}
