// Package redact decides which parts of a trace may go into a file that is meant for other people: the HTML report, a
// reproducer or a bundle. Secrets have no fixed form, so launcher flags and settings are included only if they are
// known to be safe.
package redact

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

// Redactor redacts the processes of one trace, and gives a host the same number wherever it appears.
type Redactor struct {
	keepsPaths                    bool
	hosts, clocks, sockets, files aliases
	hostInText                    *regexp.Regexp    // nil if there is no host to look for
	texts                         map[string]string // caches the results of Text
}

// aliases numbers names in the order in which they appear.
type aliases map[string]int

func (a aliases) of(prefix, name string) string {
	if _, known := a[name]; !known {
		a[name] = len(a)
	}
	return fmt.Sprint(prefix, a[name])
}

// New returns a Redactor. If it keeps paths, it also keeps host names and the program's arguments.
func New(processes []*schema.Process, keepsPaths bool) *Redactor {
	r := &Redactor{keepsPaths: keepsPaths, hosts: aliases{}, clocks: aliases{}, sockets: aliases{}, files: aliases{}, texts: map[string]string{}}
	for _, process := range processes {
		r.Host(process.Host)
	}
	var patterns []string
	for _, host := range slices.SortedFunc(maps.Keys(r.hosts), func(a, b string) int { return len(b) - len(a) }) {
		if len(host) > 1 { // a single letter may be a word of the text
			patterns = append(patterns, wholeWord(host))
		}
	}
	if len(patterns) > 0 {
		r.hostInText, _ = regexp.Compile(strings.Join(patterns, "|"))
	}
	return r
}

var startsWord, endsWord = regexp.MustCompile(`^\w`), regexp.MustCompile(`\w$`)

func wholeWord(text string) string {
	pattern := regexp.QuoteMeta(strings.ToValidUTF8(text, "\uFFFD"))
	if startsWord.MatchString(text) {
		pattern = `\b` + pattern
	}
	if endsWord.MatchString(text) {
		pattern += `\b`
	}
	return pattern
}

// Host returns a host's alias, such as node-0.
func (r *Redactor) Host(name string) string {
	if r.keepsPaths {
		return name
	}
	return r.hosts.of("node-", name)
}

// Path returns a path's base name.
func (r *Redactor) Path(path string) string {
	if r.keepsPaths || path == "" {
		return path
	}
	return filepath.Base(path)
}

// File returns the alias of the path of one of the job's own files: its base name, in a numbered folder.
func (r *Redactor) File(path string) string {
	if r.keepsPaths || path == "" {
		return path
	}
	return filepath.Join(r.files.of("folder-", filepath.Dir(path)), filepath.Base(path))
}

var folderInText = regexp.MustCompile(`(^|[^\w.)\]])(?:-[IL])?(?:~|\.{1,2})?(?:/[^\s/:'",;=]+)+/|\b(?:[\w.+-]+/){2,}`)

// Text takes the hosts and folders out of a message of verbatim's own. It is not fit for text that a user or another
// program wrote, which may hold anything.
func (r *Redactor) Text(text string) string {
	if r.keepsPaths {
		return text
	}
	redacted, known := r.texts[text]
	if known {
		return redacted
	}
	redacted = folderInText.ReplaceAllStringFunc(text, func(folder string) string {
		if strings.HasSuffix(folder, "/usr/local/cuda/") || strings.HasSuffix(folder, "/opt/rocm/") {
			return folder
		}
		return folderInText.ReplaceAllString(folder, "$1")
	})
	if r.hostInText != nil {
		redacted = r.hostInText.ReplaceAllStringFunc(redacted, r.Host)
	}
	r.texts[text] = redacted
	return redacted
}

// Process returns a copy of a manifest with only what may be shared. A field that is not listed here is left out.
func (r *Redactor) Process(p *schema.Process) *schema.Process {
	out := &schema.Process{
		FormatVersion: p.FormatVersion, Rank: p.Rank, Size: p.Size, PID: p.PID, ParentID: p.ParentID, Kernel: p.Kernel, Level: p.Level,
		ClockOffset: p.ClockOffset, Start: p.Start, End: p.End, Threads: p.Threads, Calls: p.Calls, Rows: p.Rows, GPUs: p.GPUs,
		Omissions: p.Omissions, DirectedRounding: p.DirectedRounding, Memberships: p.Memberships,

		Host: r.Host(p.Host), Ending: r.Text(p.Ending), Launch: r.LaunchLine(p), Settings: Settings(p.Settings),
		Libraries: map[string]string{},
	}
	if p.Clock != "" {
		out.Clock = r.clocks.of("clock-", p.Clock)
	}
	if r.keepsPaths {
		out.Command, out.Job = p.Command, p.Job
	}
	for name, banner := range p.Libraries {
		out.Libraries[name] = versionOf(banner)
	}
	for _, module := range p.Modules {
		out.Modules = append(out.Modules, schema.Module{Path: r.Path(module.Path), BuildID: module.BuildID})
	}
	out.FabricEndpoints = p.FabricEndpoints
	for _, line := range p.UCP {
		out.UCP = append(out.UCP, r.withoutSockets(line))
	}
	return out
}

// withoutSockets replaces the two addresses in "socket ENDPOINT WORKER LOCAL REMOTE" by aliases. Readers only compare
// them for equality.
func (r *Redactor) withoutSockets(line string) string {
	words := strings.Fields(line)
	for i := 3; i < len(words); i++ {
		words[i] = r.sockets.of("socket-", words[i])
	}
	return strings.Join(words, " ")
}

var (
	builder         = regexp.MustCompile(`, package: [^,]*`) // Open MPI's default is the user and host that built it
	versionLine     = regexp.MustCompile(`^\w+ (Version|Release date|ABI|Device|BUILD INFO)\s*:`)
	configureLine   = regexp.MustCompile(`^\w+ configure\s*:\s*`)
	configureChoice = regexp.MustCompile(`^--((enable|disable|without)-[\w-]+(=(yes|no|all|none))?|with-(device|pm|pmi)=[\w:,]+)$`)
)

// versionOf reduces a library's banner to its version and build options, without the build's paths and variables.
func versionOf(banner string) string {
	first, rest, _ := strings.Cut(banner, "\n")
	lines := []string{builder.ReplaceAllString(first, "")}
	for line := range strings.SplitSeq(rest, "\n") {
		heading := configureLine.FindString(line)
		switch {
		case versionLine.MatchString(line):
			lines = append(lines, line)
		case heading != "":
			choices := slices.DeleteFunc(strings.Fields(line[len(heading):]), func(word string) bool { return !configureChoice.MatchString(word) })
			lines = append(lines, heading+cmp.Or(strings.Join(choices, " "), "defaults"))
		}
	}
	return strings.Join(lines, "\n")
}
