// Package page draws a report as one HTML page. The page has no scripts, and its content security policy forbids
// scripts and external files. So text from a trace could do no harm even if it were not escaped.
package page

import (
	"bufio"
	_ "embed" // for the template and its style
	"fmt"
	"html/template"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/verbatim-hpc/verbatim/analyze/internal/software"
	"github.com/verbatim-hpc/verbatim/analyze/internal/traffic"
	"github.com/verbatim-hpc/verbatim/internal/safe"
)

// Page is the data that the template page.html draws.
type Page struct {
	Trace, Launch, Stack, Level string
	Started                     time.Time
	Duration                    time.Duration
	Jobs, Processes, Hosts      int
	HasPaths                    bool

	Failed                       bool
	Headline, Inconclusive, Hint string
	Incomplete, Ignored          []string
	Findings                     []Finding

	Operations, Checked int64
	Inexact             []string // describes the operations that were checked only approximately
	Unchecked           []Reason
	Traffic             *traffic.Counter // nil if it was not counted
	Software            []software.Fact
	Stops               []*Stopped
	stops               map[Stop]*Stopped
}

// Finding is a finding as its card on the page shows it.
type Finding struct {
	Rule, Cause, Severity, Layer, Message, Explanation, Site, Host, Time, CallStack, Stack, Next string
	Count                                                                                        int64
	Number                                                                                       int
	Steps                                                                                        []Step
	Common                                                                                       []string
	CallSites                                                                                    []CallSite
	Values                                                                                       []Value
	Memory                                                                                       []Memory
	Timeline                                                                                     Timeline
}

// Step is one of the calls that a finding lists.
type Step struct{ Who, Site, Text string }

// Value is one element, as it should have been and as it was.
type Value struct {
	Index           int64
	Type, Want, Got string
}

// Types names the types of the finding's values.
func (f Finding) Types() string {
	var names []string
	for _, value := range f.Values {
		if !slices.Contains(names, value.Type) {
			names = append(names, value.Type)
		}
	}
	return strings.Join(names, ", ")
}

// Reason counts the operations that went unchecked for one reason.
type Reason struct {
	Text, Remedy string
	Count        int64
	Sites        []CallSite // the sites with the most such operations
	OtherSites   int
}

// CallSite counts the operations of one call site.
type CallSite struct {
	Call, Site string
	Count      int64
}

// Stop is a place where ranks were when their traces ended.
type Stop struct {
	State, Call, Site string
	Inside            bool
}

// Stopped is the ranks that were at one place.
type Stopped struct {
	Stop
	Ranks, WaitingFor []int64
}

// AddStop adds a rank that did not finish.
func (p *Page) AddStop(rank int64, stop Stop, waitingFor []int64) {
	if p.stops == nil {
		p.stops = map[Stop]*Stopped{}
	}
	if p.stops[stop] == nil {
		p.stops[stop] = &Stopped{Stop: stop}
		p.Stops = append(p.Stops, p.stops[stop])
	}
	p.stops[stop].Ranks, p.stops[stop].WaitingFor = append(p.stops[stop].Ranks, rank), append(p.stops[stop].WaitingFor, waitingFor...)
}

var (
	//go:embed page.html
	markup string
	//go:embed page.css
	style string
)

// Write prints the page.
func (p *Page) Write(output io.Writer) error {
	page, err := template.New("page").Funcs(template.FuncMap{
		"style": func() template.CSS { return template.CSS(style) },
		"text":  safe.Line, "number": number, "count": count, "bytes": byteSize, "percent": percent, "ranks": rankList,
		"seconds": seconds,
	}).Parse(markup)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriter(output)
	if err := page.Execute(buffered, p); err != nil {
		return err
	}
	return buffered.Flush()
}

func number(n int64) string {
	digits := strconv.FormatInt(n, 10)
	for at := len(digits) - 3; at > 0 && digits[at-1] != '-'; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	return digits
}

func count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return number(int64(n)) + " " + many
}

func byteSize(n int64) string {
	size, units := float64(n), []string{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"}
	for ; size >= 1024; size /= 1024 {
		units = units[1:]
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", size), ".0") + " " + units[0]
}

// percent rounds down to a tenth, so that it returns 100 only for the whole.
func percent(part, whole int64) float64 {
	return float64(int(1000*float64(part)/float64(max(whole, 1)))) / 10
}

func seconds(duration time.Duration) string { return duration.Round(time.Millisecond).String() }

// rankList writes ranks as ranges.
func rankList(ranks []int64) string {
	const most = 12
	var ranges []string
	for ranks = slices.Compact(slices.Sorted(slices.Values(ranks))); len(ranks) > 0; {
		if len(ranges) == most {
			return fmt.Sprintf("%s and %d more", strings.Join(ranges, ", "), len(ranks))
		}
		run := 1
		for run < len(ranks) && ranks[run] == ranks[run-1]+1 {
			run++
		}
		ranges, ranks = append(ranges, rankRange(ranks[0], ranks[run-1])), ranks[run:]
	}
	return strings.Join(ranges, ", ")
}

func rankRange(first, last int64) string {
	if first == last {
		return fmt.Sprint(first)
	}
	return fmt.Sprintf("%d–%d", first, last)
}
