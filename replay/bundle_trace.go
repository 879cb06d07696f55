package replay

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/schema"
)

// traceChoice is a trace that a bundle could include, with the lines that describe it and its payloads.
type traceChoice struct {
	what, payloads string
	excerpts       []*excerpt
}

// addTrace adds the first of the traceChoices that still shows the finding, or none. A trace that passes the check
// would contradict the report.
func (b *bundle) addTrace(dir string) error {
	for _, choice := range b.traceChoices() {
		for i, e := range choice.excerpts {
			e.rename = b.redactor.File
			if err := e.write(dir, fmt.Sprint("process-", i), func(process *schema.Process, sites []schema.Site) { b.scrub(process, sites, e.payloads) }); err != nil {
				return err
			}
		}
		if b.showsFinding(dir) {
			for _, e := range choice.excerpts {
				b.processes = append(slices.Clip(b.processes), e.process)
			}
			b.contents = append(b.contents, "trace/: "+choice.what+", for `verbatim show` and `verbatim check`", choice.payloads)
			return nil
		}
		if err := os.RemoveAll(dir); err != nil {
			return err
		}
	}
	advice := "no trace: no part of the job's that is small enough shows the finding"
	if !b.payloads {
		advice = "no trace, and no payloads: without the job's bytes it would not show the finding (--payloads adds them)"
	}
	b.contents = append(b.contents, advice)
	return nil
}

// traceChoices returns the possible traces, starting with the smallest and the one that discloses least.
func (b *bundle) traceChoices() (choices []traceChoice) {
	const mostEvents = 1_000_000
	payloads := "no payloads: the trace has digests only, from which a payload of a few bytes could be guessed (--payloads adds them)"
	if b.payloads {
		payloads = "payloads: the trace has the recorded bytes of its calls"
	}
	if c := b.best; c != nil && c.evidence != nil {
		const what = "a replay of the reproducer's calls"
		replayed := c.evidence.trace
		choices = append(choices, traceChoice{what, payloads, wholeOf(replayed, replayed.Processes, b.payloads)})
		if !b.payloads && b.reproducer != nil && !b.mayLeakPrivateData(replayed) {
			choices = append(choices, traceChoice{what, "no payloads but those that " + b.how.File + " has too", wholeOf(replayed, replayed.Processes, true)})
		}
	}
	if c := b.best; c != nil {
		var excerpts []*excerpt
		for _, rank := range c.Ranks {
			excerpts = append(excerpts, &excerpt{trace: b.job.Trace, process: b.job.Processes[rank], calls: map[int64]bool{}, payloads: b.payloads})
		}
		for _, op := range c.Ops {
			if op.Operation != nil {
				excerpts[op.Rank].calls[op.Seq] = true
			}
		}
		choices = append(choices, traceChoice{"the job's calls that the finding depends on", payloads, excerpts})
	}
	if b.payloads {
		slices.Reverse(choices) // with --payloads, the user wants the job's own bytes
	}
	var events int64
	for _, process := range b.job.Processes {
		events += process.Rows.Events
	}
	if b.best == nil || b.payloads || events <= mostEvents {
		choices = append(choices, traceChoice{"all of the job's calls", payloads, wholeOf(b.job.Trace, b.job.Processes, b.payloads)})
	}
	return choices
}

func wholeOf(trace *schema.Trace, processes []*schema.Process, payloads bool) (excerpts []*excerpt) {
	for _, process := range processes {
		excerpts = append(excerpts, &excerpt{trace: trace, process: process, payloads: payloads})
	}
	return excerpts
}

func (b *bundle) showsFinding(dir string) bool {
	if b.finding == nil {
		return true
	}
	r := &result{}
	trace, err := schema.Open(dir)
	if err == nil {
		r.report, err = analyze.Check(trace)
	}
	return err == nil && r.recurrence(b.finding) != nil
}

// mayLeakPrivateData reports whether a replay's payloads contain any six consecutive bytes of the environment, the
// launch line, the scratch path or the host name. A replay stores only the reproducer's data, but memory from a library
// can hold stale copies of those strings, which then show in a window or a wrong result.
func (k *shrinker) mayLeakPrivateData(replayed *schema.Trace) bool {
	const piece, mostBytes = 6, 16 << 20
	host, _ := os.Hostname()
	private := []byte(strings.Join(slices.Concat(os.Environ(), k.Launcher, []string{k.dir, host}), "\x00"))
	pieces := map[[piece]byte]bool{}
	for at := 0; at+piece <= len(private); at++ {
		if text := private[at : at+piece]; !bytes.Contains(text, []byte{0}) {
			pieces[[piece]byte(text)] = true
		}
	}
	for _, process := range replayed.Processes {
		payloads, err := replayed.Payloads(process)
		if err != nil || process.Rows.PayloadBytes > mostBytes {
			return true
		}
		data, err := payloads.Bytes(0, process.Rows.PayloadBytes)
		if err != nil {
			return true
		}
		for at := 0; at+piece <= len(data); at++ {
			if pieces[[piece]byte(data[at:])] {
				return true
			}
		}
	}
	return false
}

// scrub redacts a manifest and its call sites for the bundle.
func (b *bundle) scrub(process *schema.Process, sites []schema.Site, hasPayloads bool) {
	process.Settings = chosenSettings(process)
	*process = *b.redactor.Process(process)
	if !hasPayloads && process.Level != schema.LevelNone {
		process.Level = schema.LevelDigest
	}
	for i := range sites {
		sites[i].Module, sites[i].File = b.redactor.Path(sites[i].Module), b.redactor.Path(sites[i].File)
	}
}
