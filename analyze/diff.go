package analyze

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/diff"
	"github.com/verbatim-hpc/verbatim/analyze/internal/engine"
	"github.com/verbatim-hpc/verbatim/analyze/internal/software"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Comparison is how two runs of one program differ. docs/reports.md defines its terms.
type Comparison struct {
	First      *Parting `json:"first"`      // nil if their data is the same
	Operations int64    `json:"operations"` // of the bad run
	Compared   int64    `json:"compared"`   // those whose data both runs recorded
	Software   []Change `json:"software"`
	Incomplete []string `json:"incomplete,omitempty"`
}

// Parting is the first operation, in causal order, that differs.
type Parting struct {
	Differs     string   `json:"differs"` // input, result or calls
	Cause       string   `json:"cause"`   // library, program, timing or unclear
	Explanation string   `json:"explanation"`
	Rank        int64    `json:"rank"`
	Call        string   `json:"call"`
	Site        string   `json:"site"`
	Element     *int64   `json:"element,omitempty"` // the first that differs
	Good        *Variant `json:"good"`              // nil if that run did not make the call
	Bad         *Variant `json:"bad"`
}

// Variant is an operation as one of the two runs made it.
type Variant struct {
	Call string `json:"call"`
	Site string `json:"site"`
	Moment
	Values  string `json:"values,omitempty"`
	Finding string `json:"finding,omitempty"` // what a check of that run says of it
}

// Change is a library, a version or a setting that differs.
type Change struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	Good string `json:"good"`
	Bad  string `json:"bad"`
}

// Diff compares two runs. They must have as many processes as each other.
func Diff(good, bad *schema.Trace) (*Comparison, error) {
	if len(good.Processes) != len(bad.Processes) {
		return nil, fmt.Errorf("%s has %d processes and %s has %d, so their operations do not pair up",
			good.Dir, len(good.Processes), bad.Dir, len(bad.Processes))
	}
	c := &Comparison{Software: []Change{}}
	var sides [2]diff.Side
	for s, trace := range []*schema.Trace{good, bad} {
		sides[s] = diff.Side{Trace: trace, Processes: trace.Processes, Observer: diff.NewObserver()}
		report, err := Checker{}.check(trace, engine.Options{Observer: sides[s].Observer})
		if err != nil {
			return nil, err
		}
		for _, gap := range report.Incomplete {
			c.Incomplete = append(c.Incomplete, trace.Dir+": "+gap)
		}
	}
	if !slices.EqualFunc(good.Processes, bad.Processes, func(a, b *schema.Process) bool { return a.Rank == b.Rank }) {
		return nil, fmt.Errorf("%s and %s do not have the same ranks", good.Dir, bad.Dir)
	}
	outcome, err := diff.Compare(sides)
	if err != nil {
		return nil, err
	}
	c.Operations, c.Compared = outcome.Operations, outcome.Compared
	if outcome.First != nil {
		c.First = partingOf(outcome.First)
	}
	for _, change := range software.Compare(good.Processes, bad.Processes) {
		c.Software = append(c.Software, Change(change))
	}
	return c, nil
}

func partingOf(d *diff.Difference) *Parting {
	var variants [2]*Variant
	for s, run := range d.Runs {
		if run == nil {
			continue
		}
		process := d.Processes[s]
		variants[s] = &Variant{Call: run.Operation.Name, Site: d.Sites[s].String(), Values: []string{d.Want, d.Got}[s],
			Moment: Moment{Process: process.Name, Seq: run.Seq, Time: run.UnixTime()}}
		if fault := d.Faults[s]; fault != nil {
			variants[s].Finding = fmt.Sprintf("%s: %s %s", fault.Rule, run.Operation.Name, fault.Message)
		}
	}
	named := cmp.Or(variants[1], variants[0])
	return &Parting{Differs: d.What, Cause: d.Cause, Explanation: d.Explanation, Rank: d.Processes[1].Rank,
		Call: named.Call, Site: named.Site, Element: d.Element, Good: variants[0], Bad: variants[1]}
}

// Inconclusive returns why finding no difference does not prove that the runs are the same, or nil.
func (c *Comparison) Inconclusive() error {
	switch {
	case len(c.Incomplete) > 0:
		return errors.New("a trace is incomplete: " + c.Incomplete[0])
	case c.Compared == 0 && c.Operations > 0:
		return errors.New("nothing could be compared: " + op.NoData.String() + " in one of the runs")
	}
	return nil
}

// WriteJSON prints the comparison as one JSON object.
func (c *Comparison) WriteJSON(output io.Writer) error { return writeJSON(output, c) }

var runLabels = [2]string{"good", "bad "}

// WriteText prints the comparison for a person.
func (c *Comparison) WriteText(output io.Writer) error {
	p := printer{bufio.NewWriter(output)}
	if c.First != nil {
		c.First.print(p)
	} else if c.Inconclusive() == nil {
		p.line("The runs moved the same data.")
	}
	for _, gap := range c.Incomplete {
		p.line("incomplete: %s", gap)
	}
	p.line("Compared the data of %d of %s.", c.Compared, cmp.Or(plural(c.Operations, "operation"), "0 operations"))
	p.line("")
	if len(c.Software) == 0 {
		p.line("Their libraries and settings are the same.")
	} else {
		p.line("What only one run had:")
	}
	for _, change := range c.Software {
		for s, value := range []string{change.Good, change.Bad} {
			if value != software.Unset {
				p.line("  %s  %-7s  %s: %s", runLabels[s], change.Kind, change.Name, value)
			}
		}
	}
	return p.Flush()
}

func (f *Parting) print(p printer) {
	who := Step{Rank: f.Rank, Moment: cmp.Or(f.Bad, f.Good).Moment}.who()
	p.line("%-70s  cause: %s", fmt.Sprintf("The runs part at %s, %s, %s", who, f.Site, f.Call), f.Cause)
	p.line("  %s", f.Explanation)
	variants := []*Variant{f.Good, f.Bad}
	for s, variant := range variants {
		if variant != nil && variant.Values != "" {
			p.line("    %s  %s", runLabels[s], variant.Values)
		}
	}
	for s, variant := range variants {
		if variant != nil {
			p.line("  %s  call %d, %s", runLabels[s], variant.Seq, cmp.Or(variant.Finding, variant.Call+" at "+variant.Site))
		}
	}
	p.line("")
}
