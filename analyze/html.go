package analyze

import (
	"cmp"
	"io"
	"strings"
	"time"

	"github.com/kballard/go-shellquote"

	"github.com/verbatim-hpc/verbatim/analyze/internal/engine"
	"github.com/verbatim-hpc/verbatim/analyze/internal/page"
	"github.com/verbatim-hpc/verbatim/analyze/internal/software"
	"github.com/verbatim-hpc/verbatim/analyze/internal/traffic"
	"github.com/verbatim-hpc/verbatim/internal/redact"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Survey is Check, and also adds up the traffic between ranks for WriteHTML to draw.
func Survey(trace *schema.Trace) (*Report, error) { return Checker{}.Survey(trace) }

// Survey is like the function Survey, with the checker's settings. It does not use the Team.
func (c Checker) Survey(trace *schema.Trace) (*Report, error) {
	counter := traffic.NewCounter(trace.Processes)
	report, err := c.check(trace, engine.Options{Observer: counter})
	if err == nil {
		report.traffic = counter
	}
	return report, err
}

// Only the first maxDrawn findings get diagrams, which keeps a page quick to open and small enough to mail.
const maxDrawn = 100

// WriteHTML prints the report as one page that needs no other file and runs no script. The page is meant for other
// people: it has no paths, host names or arguments, and only the launcher flags and settings that are known to be safe.
func (r *Report) WriteHTML(output io.Writer, trace *schema.Trace) error {
	return r.writeHTML(output, trace, false)
}

// WriteHTMLWithPaths is WriteHTML with the paths, the host names and the program's arguments.
func (r *Report) WriteHTMLWithPaths(output io.Writer, trace *schema.Trace) error {
	return r.writeHTML(output, trace, true)
}

func (r *Report) writeHTML(output io.Writer, trace *schema.Trace, withPaths bool) error {
	if err := r.Locate(trace); err != nil {
		return err
	}
	redactor := redact.New(trace.Processes, withPaths)
	p, anchors := r.overview(trace, redactor), map[string][]anchor{}
	p.HasPaths = withPaths
	for i := range r.Findings {
		card := cardOf(&r.Findings[i], i, anchors)
		card.Host = redactor.Host(card.Host)
		for _, trait := range r.Findings[i].Common {
			card.Common = append(card.Common, redactor.Text(trait))
		}
		// A process without a rank is shown by its name, which starts with its host's name.
		for step := range card.Steps {
			card.Steps[step].Who = redactor.Text(card.Steps[step].Who)
		}
		card.Next = strings.Replace(card.Next, " "+shellquote.Join(asArgument(trace.Dir))+" ", " "+shellquote.Join(asArgument(p.Trace))+" ", 1)
		p.Findings = append(p.Findings, card)
	}
	origin := startOf(trace.Processes)
	for _, process := range trace.Processes {
		if len(anchors[process.Name]) > 0 {
			if err := fillLanes(trace, process, anchors[process.Name], origin); err != nil {
				return err
			}
		}
	}
	return p.Write(output)
}

// overview returns the page without its findings.
func (r *Report) overview(trace *schema.Trace, redactor *redact.Redactor) *page.Page {
	var processes []*schema.Process
	for _, process := range trace.Processes {
		processes = append(processes, redactor.Process(process))
	}
	first, start := processes[0], startOf(processes)
	p := &page.Page{
		Trace: redactor.Path(trace.Dir), Launch: cmp.Or(first.Launch, strings.Join(first.Command, " ")), Stack: stackOf(first), Level: string(first.Level),
		Started: time.Unix(0, start).UTC(), Jobs: len(Jobs(trace.Processes)), Processes: len(processes), Failed: r.Failed(), Hint: redactor.Text(r.Hint),
		Operations: r.Coverage.Operations, Checked: r.Coverage.Checked, Inexact: r.Coverage.inexact(),
		Traffic: r.traffic, Software: software.Describe(processes),
	}
	for _, gap := range r.Incomplete {
		p.Incomplete = append(p.Incomplete, redactor.Text(gap))
	}
	_, reason := r.verdict()
	p.Headline, p.Inconclusive = r.headline(), redactor.Text(reason)
	hosts := map[string]bool{}
	for _, process := range trace.Processes {
		hosts[process.Host] = true
		p.Hosts, p.Duration = len(hosts), max(p.Duration, time.Duration(process.End+process.ClockOffset-start))
	}
	for _, group := range r.Coverage.byReason() {
		first := group[0]
		reason := page.Reason{Text: first.Reason + first.note(), Count: r.Coverage.Unchecked[first.Reason], Remedy: first.Remedy,
			OtherSites: max(len(group)-sitesShown, 0)}
		for _, row := range group[:min(len(group), sitesShown)] {
			if row.Call != "" {
				reason.Sites = append(reason.Sites, page.CallSite{Call: row.Call, Site: row.Site, Count: row.Count})
			}
		}
		p.Unchecked = append(p.Unchecked, reason)
	}
	for _, finding := range r.Ignored {
		p.Ignored = append(p.Ignored, finding.Rule+" at "+finding.Site+", "+plural(finding.Count, "time"))
	}
	for _, rank := range r.Ranks {
		if rank.State != StateFinished {
			p.AddStop(rank.Rank, page.Stop{State: rank.State, Call: rank.Call, Site: rank.Site, Inside: rank.InsideCall}, rank.WaitingFor)
		}
	}
	return p
}

// cardOf converts a finding for the page, and adds the calls that its timeline needs to anchors.
func cardOf(finding *Finding, index int, anchors map[string][]anchor) page.Finding {
	card := page.Finding{
		Number: finding.Number, Severity: finding.Severity, Rule: finding.Rule, Cause: finding.Cause, Layer: finding.Layer, Message: finding.Message, Explanation: finding.Explanation,
		Site: finding.Site, Host: finding.Host, Time: finding.timeOfDay(), CallStack: finding.callStack(),
		Stack: finding.Stack, Next: finding.Next, Count: finding.Count,
	}
	for _, site := range finding.CallSites {
		card.CallSites = append(card.CallSites, page.CallSite(site))
	}
	for _, step := range finding.Steps {
		card.Steps = append(card.Steps, page.Step{Who: step.who(), Site: step.ownSite(), Text: step.Text})
	}
	for _, value := range finding.Values {
		card.Values = append(card.Values, page.Value(value))
	}
	if index >= maxDrawn {
		return card
	}
	card.Timeline.Lanes = anchorsOf(finding, anchors)
	if finding.Source != nil {
		card.Memory = append(card.Memory, memoryOf(finding.Source, "Source", "read"))
	}
	if finding.Destination != nil {
		card.Memory = append(card.Memory, memoryOf(finding.Destination, "Destination", "written"))
	}
	if len(card.Memory) == 2 {
		card.Timeline.From, card.Timeline.To = finding.Source.Process, finding.Destination.Process
	}
	return card
}

func memoryOf(r *Range, title, verb string) page.Memory {
	memory := page.Memory{Title: title, Verb: verb, Who: Step{Rank: r.Rank, Moment: Moment{Process: r.Process}}.who(), Address: r.Address, Sparse: r.Sparse}
	base := int64(0)
	if a := r.Allocation; a != nil && a.Size > 0 {
		base = a.Start
		memory.Address = r.Address + a.Start
		memory.Size = a.Size
		memory.Kind = a.Memory
		memory.Exposed = a.Exposed
	}
	fromBase := func(spans []Span) (moved []page.Span) {
		for _, span := range spans {
			moved = append(moved, page.Span{Start: span.Start - base, End: span.End - base})
		}
		return moved
	}
	memory.Wanted, memory.Seen, memory.Wrong = fromBase(r.Wanted), fromBase(r.Seen), fromBase(r.Wrong)
	return memory
}
