// Package software says what a job ran on, and where its processes disagree about that.
package software

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/verbatim-hpc/verbatim/schema"
)

// The kinds of fact, in the order in which they are listed.
const (
	System  = "system"
	Version = "version"
	Library = "library"
	Setting = "setting"
)

var kinds = []string{System, Version, Library, Setting}

// Fact is one property of the software, such as a library's version, with each value that some process had for it.
type Fact struct {
	Kind, Name string
	Values     []Value // the commonest first
}

// Value is one value of a Fact, with how many processes had it and the first of them.
type Value struct {
	Text      string
	Processes int
	First     *schema.Process
}

var (
	communicationModule = regexp.MustCompile(`^lib(.*mpi|uc[pstmc]\b|fabric|.*shmem|[nr]ccl|.*_gtl|cuda|amdhip|hsa-runtime|ibverbs|cxi|psm|pmix?\b|xpmem)`)
	// identity matches the variables by which launchers tell each job and rank who it is. They look like settings, but
	// always differ.
	identity = regexp.MustCompile(`^OMPI_MCA_(orte_|ess|pmix|initial_wdir|shmem_RUNTIME|num_procs|cpu_type|PREFIXES|mca_base_env_list)|^MPIR_CVAR_CH3_INTERFACE_HOSTNAME$`)
)

type key struct{ kind, name string }

func factsOf(process *schema.Process) map[key]string {
	facts := map[key]string{{System, "kernel"}: process.Kernel}
	for _, gpu := range process.GPUs {
		facts[key{System, "GPU"}], facts[key{Version, gpu.Vendor}] = gpu.Name, gpu.Driver
	}
	for name, banner := range process.Libraries {
		first, _, _ := strings.Cut(banner, "\n")
		facts[key{Version, name}] = strings.Join(strings.Fields(first), " ")
	}
	for _, module := range process.Modules {
		if base := filepath.Base(module.Path); communicationModule.MatchString(base) {
			name, _, _ := strings.Cut(base, ".so")
			facts[key{Library, name}] = strings.TrimSpace(module.Path + " " + module.BuildID)
		}
	}
	for name, value := range process.Settings {
		if !identity.MatchString(name) {
			facts[key{Setting, name}] = value
		}
	}
	return facts
}

// Unset is the value of a fact for processes that do not have it.
const Unset = "(none)"

// Describe lists the facts about some processes.
func Describe(processes []*schema.Process) (facts []Fact) {
	values := map[key]map[string]*Value{}
	for _, process := range processes {
		for k, text := range factsOf(process) {
			if values[k] == nil {
				values[k] = map[string]*Value{}
			}
			if values[k][text] == nil {
				values[k][text] = &Value{Text: text, First: process}
			}
			values[k][text].Processes++
		}
	}
	for k, byText := range values {
		fact, without := Fact{Kind: k.kind, Name: k.name}, len(processes)
		for _, value := range byText {
			fact.Values, without = append(fact.Values, *value), without-value.Processes
		}
		if without > 0 {
			fact.Values = append(fact.Values, Value{Text: Unset, Processes: without})
		}
		slices.SortFunc(fact.Values, func(a, b Value) int { return cmp.Or(b.Processes-a.Processes, cmp.Compare(a.Text, b.Text)) })
		facts = append(facts, fact)
	}
	slices.SortFunc(facts, func(a, b Fact) int { return compare(key{a.Kind, a.Name}, key{b.Kind, b.Name}) })
	return facts
}

func compare(a, b key) int {
	return cmp.Or(slices.Index(kinds, a.kind)-slices.Index(kinds, b.kind), cmp.Compare(a.name, b.name))
}

// Texts returns the fact's commonest values. If there are several, each says how many processes had it.
func (f Fact) Texts() (texts []string) {
	const most = 4
	if len(f.Values) == 1 {
		return []string{f.Values[0].Text}
	}
	for _, value := range f.Values[:min(len(f.Values), most)] {
		who := fmt.Sprint(value.Processes, " processes")
		if value.Processes == 1 {
			who = "1 process"
		}
		if value.First != nil {
			who += ", first on " + value.First.Host
		}
		texts = append(texts, fmt.Sprintf("%s [%s]", value.Text, who))
	}
	if len(f.Values) > most {
		texts = append(texts, fmt.Sprintf("and %d other values", len(f.Values)-most))
	}
	return texts
}

// Change is a fact that two runs disagree on.
type Change struct {
	Kind, Name, Good, Bad string
}

// Compare lists the facts whose sets of values differ between two runs.
func Compare(good, bad []*schema.Process) []Change {
	summaries := map[key][2]string{}
	sets := map[key][2]string{}
	for side, processes := range [][]*schema.Process{good, bad} {
		for _, fact := range Describe(processes) {
			k := key{fact.Kind, fact.Name}
			if _, seen := summaries[k]; !seen {
				summaries[k] = [2]string{Unset, Unset}
			}
			var texts []string
			for _, value := range fact.Values {
				texts = append(texts, value.Text)
			}
			summary, set := summaries[k], sets[k]
			summary[side], set[side] = strings.Join(fact.Texts(), "; "), fmt.Sprintf("%q", slices.Sorted(slices.Values(texts)))
			summaries[k], sets[k] = summary, set
		}
	}
	changes := []Change{}
	for _, k := range slices.SortedFunc(maps.Keys(sets), compare) {
		if sets[k][0] != sets[k][1] {
			changes = append(changes, Change{k.kind, k.name, summaries[k][0], summaries[k][1]})
		}
	}
	return changes
}
