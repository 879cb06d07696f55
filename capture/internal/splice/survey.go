package splice

import (
	"math"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// log lists the messages and collectives among a process's remaining events, in the order of posting.
type log struct {
	messages *messages
	ends     []channelEnd
	postings []posting
	// unmatched has the channels of the postings with an unresolved wildcard, by their index in postings.
	unmatched map[int][2]channel
}

// posting is one operation in a log.
type posting struct {
	ends [2]int32 // by half: a position in log.ends, counted from 1; 0 if there is no such half
}

func (l *log) add(o *operation) {
	l.postings = append(l.postings, posting{})
	o.posting = len(l.postings)
}

// assignEnds records an operation's channel ends. That must wait until the operation completes, or the survey ends,
// since only the status resolves a wildcard.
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

// Survey is the result of the first pass over a process's remaining events.
type Survey struct {
	rank, size int64
	start      int64 // the time of its first event
	groups     *op.Job
	past       []byte   // the encoded history of what was discarded
	history    *History // nil once Outline has ended the survey
	log
	comms         map[op.Scope]*comm // every communicator that is live at some point in the remaining events
	neverReturned map[int64]openCall
	outline       Outline
}

// Outline is what the other processes need to know of a Survey.
type Outline struct {
	Rank    int64
	Comms   map[op.Scope]bool
	Extents map[channelEnd]extent
	Robbers []channel // the unresolved wildcards, if the job is running
	// FirstBarrier is the number of the first of Barriers, counted from 1.
	FirstBarrier int64
	Barriers     []barrier
	// These are set if the discarded events had begun to create a window, or to open a file.
	HadWindows, HadFiles bool
	// UsesContent is set if the program sends or receives messages that are matched by their content.
	UsesContent bool
}

// extent says how far a channel end has got. Its operations have ordinals from 1, in the order of posting.
type extent struct {
	Discarded int64 // the last ordinal that was discarded
	Settled   int64 // the last ordinal that resolving a wildcard can no longer change
	Unordered bool  // the order of its operations is not known
}

// decodePast returns a new copy of the history as it was before the remaining events.
func (s *Survey) decodePast() (*History, error) {
	h, err := decode(s.past, s.groups)
	if err == nil {
		h.Size = s.size
	}
	return h, err
}

// NewSurvey starts a survey from the encoded history of the discarded events. All surveys of one job share groups.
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
	err := s.history.track(event)
	if event.Operation == schema.DefineComm {
		c := s.history.Comms[event.Handle]
		s.comms[c.Identity] = c
	}
	return err
}

// Outline ends the survey and sums it up. Pending operations count like completed ones.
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

// settled counts, for each channel end, the postings before the first unresolved wildcard that might belong to it. The
// result is indexed like posting.ends.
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

// barrier returns the barrier with a number, or a zero barrier if the remaining events lack it.
func (o *Outline) barrier(number int64) barrier {
	if at := number - o.FirstBarrier; at >= 0 && at < int64(len(o.Barriers)) {
		return o.Barriers[at]
	}
	return barrier{}
}
