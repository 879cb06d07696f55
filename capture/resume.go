package capture

import (
	"bytes"
	"encoding/gob"

	"github.com/verbatim-hpc/verbatim/capture/internal/splice"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// To restart the check of a job whose start has been discarded, the followers splice the job, as Open does a capped
// trace. Each calls Survey, they exchange the results, and each calls Splice. From then on, a slicer filters each
// feed's events on their way to its queue.

// Resumption is one follower's state between Survey and Splice.
type Resumption struct {
	feeds   []*Feed
	surveys []*splice.Survey
}

// outlines is the message that a follower sends to the others.
type outlines struct {
	Processes []*splice.Outline
}

// ErrOutrun says that a journal was discarded faster than it could be read. A later try may succeed.
var ErrOutrun = errDiscarded

// Survey reads the remaining events of feeds that have just been rewound, treating those that an earlier check has seen
// as discarded. processes has the feeds' manifests, in the same order. The returned message must be sent to all
// followers of the job.
func Survey(feeds []*Feed, processes []*schema.Process) (*Resumption, []byte, error) {
	r, groups, shared := &Resumption{feeds: feeds}, &op.Job{}, outlines{}
	for i, f := range feeds {
		f.skipTo = f.released
		survey, err := f.survey(processes[i], groups)
		if err != nil {
			return nil, nil, err
		}
		r.surveys, shared.Processes = append(r.surveys, survey), append(shared.Processes, survey.Outline(true))
	}
	var encoded bytes.Buffer
	err := gob.NewEncoder(&encoded).Encode(shared)
	return r, encoded.Bytes(), err
}

// surveySink adds the events that a feed will skip to the history, and surveys the rest.
type surveySink struct {
	historySink
	feed   *Feed
	start  func() (*splice.Survey, error)
	survey *splice.Survey
}

func (s *surveySink) WritePayload(data []byte) (int64, error) {
	if s.survey != nil {
		return 0, nil
	}
	return s.historySink.WritePayload(data)
}

func (s *surveySink) Write(event *schema.Event) (err error) {
	if s.survey == nil && event.Seq <= s.feed.skipTo {
		return s.historySink.Write(event)
	} else if s.survey == nil {
		s.survey, err = s.start()
	}
	if err != nil {
		return err
	}
	s.feed.noteCall(event)
	return s.survey.Take(event)
}

func (f *Feed) survey(process *schema.Process, groups *op.Job) (*splice.Survey, error) {
	input, past, err := f.open()
	if err != nil {
		return nil, err
	}
	defer input.close()
	if past.Position != f.input.chapterStart {
		return nil, ErrOutrun
	}
	history, err := splice.Decode(past.History)
	if err != nil {
		return nil, err
	}
	s := &surveySink{historySink: historySink{History: history}, feed: f, start: func() (*splice.Survey, error) {
		encoded, err := history.Encode()
		if err != nil {
			return nil, err
		}
		return splice.NewSurvey(process, encoded, groups)
	}}
	if err := past.converter(s, f.follower.resolver).run(input); err != nil {
		return nil, err
	} else if s.survey == nil {
		return s.start()
	}
	return s.survey, nil
}

// Splice takes the messages of all followers, and gives each feed its slicer. It reports whether something is left out
// that a later splice might keep.
func (r *Resumption) Splice(messages [][]byte) (mayDoBetter bool, err error) {
	var all []*splice.Outline
	for _, message := range messages {
		var shared outlines
		if err := gob.NewDecoder(bytes.NewReader(message)).Decode(&shared); err != nil {
			return false, err
		}
		all = append(all, shared.Processes...)
	}
	plan := splice.NewPlan(all, r.surveys, true)
	for i, f := range r.feeds {
		f.slicer, err = splice.NewSlicer(plan, r.surveys[i], sliceOutput{f})
		if err != nil {
			return false, err
		}
	}
	return plan.MayKeepMoreLater(), nil
}

// sliceOutput takes a feed's events from its slicer. Their payloads stay where they are.
type sliceOutput struct{ *Feed }

func (o sliceOutput) Write(event *schema.Event) error { return o.enqueue(event) }

func (sliceOutput) CopyPayload(start, _ int64) (int64, error) { return start, nil }

func (o sliceOutput) WritePayload(data []byte) (int64, error) { return o.Queue.AddSynthetic(data), nil }

func (o sliceOutput) Bytes(start, length int64) ([]byte, error) {
	if data := o.Queue.Store.Read(start, length); data != nil {
		return data, nil
	}
	return nil, errDiscarded
}
