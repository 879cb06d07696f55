package replay

import (
	"archive/tar"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/replay/internal/calls"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Bundling is what goes into a bundle.
type Bundling struct {
	Shrinking
	// Payloads keeps the recorded bytes in the trace.
	Payloads bool
	// Paths keeps paths, host names and the program's arguments.
	Paths bool
}

// bundle is one in the making.
type bundle struct {
	*subject
	how        Bundling
	shrinker   *shrinker
	reproducer *Reproducer
	whyNone    string
	contents   []string
	hosts      map[string]string
}

// Bundle writes a gzipped tar file for a library's maintainers, and returns the list of what it holds.
func Bundle(ctx context.Context, trace *schema.Trace, how Bundling, output io.Writer) (contents []string, err error) {
	s, err := newSubject(trace, how.Options)
	if err != nil {
		return nil, err
	}
	defer s.close()
	b := &bundle{subject: s, how: how, hosts: map[string]string{}}
	if b.how.File = "repro.c"; s.gpu == calls.CUDA {
		b.how.File = "repro.cu"
	} else if s.gpu == calls.HIP {
		b.how.File = "repro.hip"
	}
	if b.shrinker, err = s.shrink(ctx, how.Run); err == nil {
		b.reproducer, err = b.shrinker.reproducer(b.how.Shrinking, b.redact)
	}
	if errors.Is(err, ErrNoReproducer) {
		b.whyNone = b.redact(err.Error())
	} else if err != nil {
		return nil, err
	}
	root, err := os.MkdirTemp("", "verbatim-bundle-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(root) }()
	if err := b.fill(filepath.Join(root, "report")); err != nil {
		return nil, err
	}
	zipper := gzip.NewWriter(output)
	archive := tar.NewWriter(zipper)
	return b.contents, errors.Join(addAnonymously(archive, root), archive.Close(), zipper.Close())
}

// addAnonymously leaves out the owner's name, which the archiver's own way records.
func addAnonymously(archive *tar.Writer, root string) error {
	return filepath.Walk(root, func(path string, info os.FileInfo, err error) error {
		if err != nil || info.IsDir() {
			return err
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		if err = archive.WriteHeader(&tar.Header{Name: path[len(root)+1:], Mode: 0o644, Size: info.Size(), ModTime: info.ModTime()}); err == nil {
			_, err = io.Copy(archive, file)
		}
		return err
	})
}

func (b *bundle) fill(dir string) error {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	b.contents = []string{"report.md: the finding, the libraries, the hardware, the launch line and the settings"}
	if b.reproducer != nil {
		b.contents = append(b.contents, b.how.File+": the reproducer. "+strings.Join(b.reproducer.Summary, " "))
		if err := os.WriteFile(filepath.Join(dir, b.how.File), []byte(b.reproducer.Text), 0o600); err != nil {
			return err
		}
	} else {
		b.contents = append(b.contents, "no C file: "+b.whyNone)
	}
	if err := b.addTrace(filepath.Join(dir, "trace")); err != nil {
		return err
	}
	if b.how.Payloads {
		b.contents = append(b.contents, "payloads: the trace has the recorded bytes of its calls")
	} else {
		b.contents = append(b.contents, "no payloads: the trace has digests only, from which a payload of a few bytes could be guessed (--payloads adds them)")
	}
	if b.how.Paths {
		b.contents = append(b.contents, "paths, host names and the program's arguments")
	} else {
		b.contents = append(b.contents, "no paths, host names or arguments; source files and libraries keep their base names (--paths adds them)")
	}
	return os.WriteFile(filepath.Join(dir, "report.md"), []byte(b.report()), 0o600)
}

// addTrace copies the run of the smallest cut if there was one, else the job's own calls that the
// cut keeps, and without a cut all of them.
func (b *bundle) addTrace(dir string) error {
	var excerpts []*excerpt
	k, what := b.shrinker, "all of the job's calls"
	switch {
	case k != nil && k.evidence != nil:
		what = "a replay of the reproducer's calls"
		for _, process := range k.evidence.trace.Processes {
			excerpts = append(excerpts, &excerpt{trace: k.evidence.trace, process: process, payloads: b.how.Payloads})
		}
	case k != nil && k.best != nil:
		what = "the job's calls that the finding depends on"
		for _, rank := range k.best.Ranks {
			excerpts = append(excerpts, &excerpt{trace: b.job.Trace, process: b.job.Processes[rank], calls: map[int64]bool{}, payloads: b.how.Payloads})
		}
		for _, op := range k.best.Ops {
			if op.Operation != nil {
				excerpts[op.Rank].calls[op.Seq] = true
			}
		}
	default:
		for _, process := range b.job.Processes {
			excerpts = append(excerpts, &excerpt{trace: b.job.Trace, process: process, payloads: b.how.Payloads})
		}
	}
	for i, e := range excerpts {
		if err := e.write(dir, fmt.Sprint("process-", i), b.scrub); err != nil {
			return err
		}
	}
	b.contents = append(b.contents, "trace/: "+what+", for `verbatim show` and `verbatim check`"+b.whetherShown(dir))
	return nil
}

func (b *bundle) whetherShown(dir string) string {
	r := &result{}
	trace, err := schema.Open(dir)
	if err == nil {
		r.report, err = analyze.Check(trace)
	}
	if b.finding != nil && (err != nil || r.recurrence(b.finding) == nil) {
		return "; with what is left out, a check of it does not show the finding"
	}
	return ""
}

var pathInText = regexp.MustCompile(`(^|[^\w.)\]])(?:-[IL])?(?:~|\.{1,2})?(?:/[^\s/:'",;=]+)+/|\b(?:[\w.+-]+/){2,}`)

// redact leaves of each path its base name, and numbers the job's hosts.
func (b *bundle) redact(text string) string {
	if b.how.Paths {
		return text
	}
	for _, process := range b.job.Processes {
		const shortest = 4 // a shorter name may be part of any word
		if len(process.Host) >= shortest && strings.Contains(text, process.Host) {
			text = strings.ReplaceAll(text, process.Host, b.host(process.Host))
		}
	}
	return pathInText.ReplaceAllStringFunc(text, func(path string) string {
		if strings.HasSuffix(path, "/usr/local/cuda/") || strings.HasSuffix(path, "/opt/rocm/") {
			return path
		}
		return pathInText.ReplaceAllString(path, "$1")
	})
}

func (b *bundle) host(name string) string {
	if b.how.Paths {
		return name
	}
	b.hosts[name] = cmp.Or(b.hosts[name], fmt.Sprint("node-", len(b.hosts)))
	return b.hosts[name]
}

// launchLine returns the launcher's part of a process's launch line, or with paths all of it.
func (b *bundle) launchLine(process *schema.Process) string {
	if b.how.Paths || process.Launch == "" {
		return process.Launch
	}
	words, _ := shellquote.Split(process.Launch)
	// Whatever follows the launcher's own flags may be a wrapper's arguments, or the program's.
	end, values := min(1, len(words)), 0
	for ; end < len(words) && (values > 0 || strings.HasPrefix(words[end], "-")); end++ {
		if len(process.Command) > 0 && filepath.Base(words[end]) == filepath.Base(process.Command[0]) {
			break
		}
		if values = max(values-1, 0); strings.HasPrefix(words[end], "-") && !strings.Contains(words[end], "=") {
			values = 1 + strings.Count(words[end], "mca")
		}
	}
	if len(words) == 0 || len(process.Command) > 0 && filepath.Base(words[0]) == filepath.Base(process.Command[0]) {
		return "PROGRAM"
	}
	words = words[:end]
	for i := 1; i < len(words); i++ {
		if name, _, isSetting := strings.Cut(words[i], "="); isSetting && !strings.HasPrefix(name, "-") && process.Settings[name] == "" {
			words[i] = name + "=..."
		}
	}
	return b.redact(shellquote.Join(words...)) + " PROGRAM"
}

// scrub takes out of a manifest and its sites what the bundle is not to hold.
func (b *bundle) scrub(process *schema.Process, sites []schema.Site) {
	if !b.how.Payloads && process.Level != schema.LevelNone {
		process.Level = schema.LevelDigest
	}
	if b.how.Paths {
		return
	}
	process.Launch = b.launchLine(process)
	process.Command, process.Job, process.Host = nil, "", b.host(process.Host)
	process.Ending, process.Settings = b.redact(process.Ending), chosenSettings(process)
	libraries := map[string]string{}
	for name, version := range process.Libraries {
		libraries[name] = b.redact(version)
	}
	for name, value := range process.Settings {
		process.Settings[name] = b.redact(value)
	}
	process.Libraries, process.Modules = libraries, slices.Clone(process.Modules)
	for i := range process.Modules {
		process.Modules[i].Path = filepath.Base(process.Modules[i].Path)
	}
	for i := range sites {
		if sites[i].Module = filepath.Base(sites[i].Module); sites[i].File != "" {
			sites[i].File = filepath.Base(sites[i].File)
		}
	}
}
