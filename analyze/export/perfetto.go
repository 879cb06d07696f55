package export

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"math"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/analyze/internal/calls"
	"github.com/verbatim-hpc/verbatim/internal/safe"
	"github.com/verbatim-hpc/verbatim/schema"
)

// traceEvent is an event of the Trace Event Format. Its times are microseconds.
type traceEvent struct {
	Phase    string    `json:"ph"`
	Name     string    `json:"name"`
	Category string    `json:"cat,omitempty"`
	Process  int       `json:"pid"`
	Thread   int64     `json:"tid"`
	Time     float64   `json:"ts"`
	Duration float64   `json:"dur,omitempty"`
	ID       int64     `json:"id,omitempty"`
	Binding  string    `json:"bp,omitempty"`
	Scope    string    `json:"s,omitempty"`
	Args     eventArgs `json:"args,omitzero"`
}

type eventArgs struct {
	Name        string `json:"name,omitempty"`
	Site        string `json:"site,omitempty"`
	Seq         int64  `json:"seq,omitempty"`
	SendBytes   int64  `json:"send_bytes,omitempty"`
	RecvBytes   int64  `json:"recv_bytes,omitempty"`
	Peer        *int64 `json:"peer,omitempty"`
	Polls       int64  `json:"polls,omitempty"`
	Result      int64  `json:"error,omitempty"`
	Unfinished  bool   `json:"never_returned,omitempty"`
	Cause       string `json:"cause,omitempty"`
	Explanation string `json:"explanation,omitempty"`
	Count       int64  `json:"count,omitempty"`
}

// arrowEnd is the entry or exit of a call, by its Unix time.
type arrowEnd struct {
	process string
	time    int64
}

// track identifies a row of the timeline: a thread or a GPU stream.
type track struct{ thread, stream int64 }

type timelineWriter struct {
	output       *bufio.Writer
	separator    string
	origin       int64
	tails, heads map[arrowEnd][]int64 // the IDs of the message arrows that start, and that end, at each point
	findings     map[callKey][]analyze.Finding
	process      *schema.Process
	pid          int
	tracks       map[track]int64 // the thread IDs given to the current process's tracks
	lastTrack    int64
}

// Perfetto writes a timeline in the JSON Trace Event Format: a slice for each call, an arrow for each
// message, and a mark for each finding.
func Perfetto(output io.Writer, trace *schema.Trace) error {
	w := timelineWriter{output: bufio.NewWriter(output), origin: math.MaxInt64, tails: map[arrowEnd][]int64{}, heads: map[arrowEnd][]int64{}}
	messages := int64(0)
	report, err := analyze.CheckMessages(trace, func(sent, received analyze.Moment) {
		tail, head := arrowEnd{sent.Process, sent.Time}, arrowEnd{received.Process, received.Time}
		messages++
		w.tails[tail], w.heads[head] = append(w.tails[tail], messages), append(w.heads[head], messages)
	})
	if err != nil {
		return err
	}
	for _, process := range trace.Processes {
		w.origin = min(w.origin, process.Start+process.ClockOffset)
	}
	w.findings = findingsByCall(report)
	_, _ = w.output.WriteString(`{"displayTimeUnit":"ns","traceEvents":[`) // Flush returns the error
	if err := eachCall(trace, w.call); err != nil {
		return err
	}
	_, _ = w.output.WriteString("\n]}\n")
	return w.output.Flush()
}

// call writes the events of one call: its slice, the ends of its arrows, and its findings.
func (w *timelineWriter) call(reader *calls.Reader, call *calls.Call) error {
	var events []traceEvent
	process := reader.Process
	if w.process != process {
		w.process, w.pid, w.tracks = process, w.pid+1, map[track]int64{}
		events = append(events, traceEvent{Phase: "M", Name: "process_name", Args: eventArgs{Name: calls.Name(process) + " on " + safe.Line(process.Host)}})
	}
	place, name := track{thread: call.Thread}, fmt.Sprint("thread ", call.Thread)
	if call.RanOnStream() {
		place, name = track{stream: call.Stream}, fmt.Sprint("stream ", call.Stream)
	}
	// Tracks are numbered from 1 across all processes. Perfetto reserves thread ID 0 for idle time, and expects no two
	// processes to share an ID.
	if w.tracks[place] == 0 {
		w.lastTrack++
		w.tracks[place] = w.lastTrack
		events = append(events, traceEvent{Phase: "M", Name: "thread_name", Args: eventArgs{Name: name}})
	}
	start, end := call.Start+process.ClockOffset, call.End+process.ClockOffset
	micros := func(time int64) float64 { return float64(time-w.origin) / 1000 }
	slice := traceEvent{Phase: "X", Name: call.Operation.Name, Category: string(call.Operation.Layer), Time: micros(start), Duration: float64(max(end-start, 1)) / 1000,
		Args: eventArgs{Site: safe.Line(reader.Sites[call.Site].String()), Seq: call.Seq, SendBytes: call.SendBytes, RecvBytes: call.RecvBytes,
			Polls: call.Polls, Result: call.Result, Unfinished: !call.Returned}}
	if call.Operation.Takes(schema.RolePeer) {
		slice.Args.Peer = &call.Peer
	}
	events = append(events, slice)
	// Perfetto attaches an arrow to the slice that encloses its time, so the head goes just before the call's end.
	tail, head := arrowEnd{process.Name, start}, arrowEnd{process.Name, end}
	for _, id := range w.tails[tail] {
		events = append(events, traceEvent{Phase: "s", Name: "message", Category: "message", ID: id, Time: slice.Time})
	}
	for _, id := range w.heads[head] {
		events = append(events, traceEvent{Phase: "f", Name: "message", Category: "message", ID: id, Time: micros(max(end-1, start)), Binding: "e"})
	}
	delete(w.tails, tail)
	delete(w.heads, head)
	for _, finding := range w.findings[callKey{process.Name, call.Seq}] {
		events = append(events, traceEvent{Phase: "i", Name: safe.Line(finding.Rule + ": " + finding.Message), Category: "finding", Scope: "p", Time: slice.Time,
			Args: eventArgs{Site: slice.Args.Site, Cause: finding.Cause, Explanation: safe.Line(finding.Explanation), Count: finding.Count}})
	}
	for _, event := range events {
		event.Process, event.Thread = w.pid, w.tracks[place]
		text, err := json.Marshal(event)
		if err != nil {
			return err
		}
		_, _ = w.output.WriteString(w.separator + "\n")
		_, _ = w.output.Write(text)
		w.separator = ","
	}
	return nil
}
