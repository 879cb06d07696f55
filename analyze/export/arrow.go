package export

import (
	"errors"
	"io"
	"strings"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/ipc"
	"github.com/apache/arrow/go/v17/arrow/memory"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/analyze/internal/calls"
	"github.com/verbatim-hpc/verbatim/schema"
)

// row is what a line of the table is made from.
type row struct {
	*calls.Call
	process *schema.Process
	site    *siteText
	finding analyze.Finding
}

type siteText struct {
	schema.Site
	name string
}

type column struct {
	field  arrow.Field
	append func(array.Builder, *row)
}

// text is a column in which the empty string is null.
func text(name string, value func(*row) string) column {
	return column{arrow.Field{Name: name, Type: arrow.BinaryTypes.String, Nullable: true}, func(b array.Builder, r *row) {
		if v := value(r); v != "" {
			b.(*array.StringBuilder).Append(strings.ToValidUTF8(v, "\uFFFD"))
		} else {
			b.AppendNull()
		}
	}}
}

func optional(name string, value func(*row) (int64, bool)) column {
	return column{arrow.Field{Name: name, Type: arrow.PrimitiveTypes.Int64, Nullable: true}, func(b array.Builder, r *row) {
		if v, present := value(r); present {
			b.(*array.Int64Builder).Append(v)
		} else {
			b.AppendNull()
		}
	}}
}

func integer(name string, value func(*row) int64) column {
	c := optional(name, func(r *row) (int64, bool) { return value(r), true })
	c.field.Nullable = false
	return c
}

var columns = []column{
	text("process", func(r *row) string { return r.process.Name }),
	optional("rank", func(r *row) (int64, bool) { return r.process.Rank, r.process.Rank >= 0 }),
	text("host", func(r *row) string { return r.process.Host }),
	integer("thread", func(r *row) int64 { return r.Thread }),
	integer("seq", func(r *row) int64 { return r.Seq }),
	optional("parent", func(r *row) (int64, bool) { return r.Parent, r.Parent != 0 }),
	optional("stream", func(r *row) (int64, bool) { return r.Stream, r.Stream != 0 }),
	text("layer", func(r *row) string { return string(r.Operation.Layer) }),
	text("kind", func(r *row) string { return string(r.Operation.Kind) }),
	text("call", func(r *row) string { return r.Operation.Name }),
	text("site", func(r *row) string { return r.site.name }),
	text("function", func(r *row) string { return r.site.Function }),
	{arrow.Field{Name: "start", Type: arrow.FixedWidthTypes.Timestamp_ns}, func(b array.Builder, r *row) {
		b.(*array.TimestampBuilder).Append(arrow.Timestamp(r.Start + r.process.ClockOffset))
	}},
	optional("duration_ns", func(r *row) (int64, bool) { return r.End - r.Start, r.Returned }),
	optional("result", func(r *row) (int64, bool) { return r.Result, r.Returned }),
	integer("polls", func(r *row) int64 { return r.Polls }),
	optional("peer", func(r *row) (int64, bool) { return r.Peer, r.Operation.Takes(schema.RolePeer) }),
	optional("tag", func(r *row) (int64, bool) { return r.Tag, r.Operation.Takes(schema.RoleTag) }),
	optional("source", func(r *row) (int64, bool) { return r.Source, r.Operation.Takes(schema.RoleSource) }),
	optional("source_tag", func(r *row) (int64, bool) { return r.SourceTag, r.Operation.Takes(schema.RoleSourceTag) }),
	integer("send_bytes", func(r *row) int64 { return r.SendBytes }),
	integer("recv_bytes", func(r *row) int64 { return r.RecvBytes }),
	text("memory", func(r *row) string { return r.Memory }),
	text("finding", func(r *row) string { return r.finding.Rule }),
	text("cause", func(r *row) string { return r.finding.Cause }),
}

// Schema describes the table of calls. docs/reports.md defines its columns.
func Schema() *arrow.Schema {
	var fields []arrow.Field
	for _, c := range columns {
		fields = append(fields, c.field)
	}
	return arrow.NewSchema(fields, nil)
}

const batchRows = 1 << 16

// Batches visits the table of calls in batches. A visitor that keeps a batch must call its Retain method. If the report
// is nil, the columns for findings are null.
func Batches(trace *schema.Trace, report *analyze.Report, visit func(arrow.Record) error) error {
	builder := array.NewRecordBuilder(memory.DefaultAllocator, Schema())
	defer builder.Release()
	flush := func() error {
		batch := builder.NewRecord()
		defer batch.Release()
		return visit(batch)
	}
	var findings map[callKey][]analyze.Finding
	if report != nil {
		findings = findingsByCall(report)
	}
	var r row
	var sites map[int64]*siteText
	err := eachCall(trace, func(reader *calls.Reader, call *calls.Call) error {
		if r.process != reader.Process {
			sites = map[int64]*siteText{}
		}
		if site := reader.Sites[call.Site]; sites[call.Site] == nil {
			sites[call.Site] = &siteText{site, site.String()}
		}
		r = row{Call: call, process: reader.Process, site: sites[call.Site]}
		if found := findings[callKey{r.process.Name, call.Seq}]; len(found) > 0 {
			r.finding = found[0]
		}
		for i, c := range columns {
			c.append(builder.Field(i), &r)
		}
		if builder.Field(0).Len() < batchRows {
			return nil
		}
		return flush()
	})
	if err != nil || builder.Field(0).Len() == 0 {
		return err
	}
	return flush()
}

// Arrow writes the table of calls as an Arrow IPC file, which pandas calls Feather.
func Arrow(output io.Writer, trace *schema.Trace) error {
	report, err := analyze.Check(trace)
	if err != nil {
		return err
	}
	writer, err := ipc.NewFileWriter(&forwardOnly{Writer: output}, ipc.WithSchema(Schema()), ipc.WithZstd())
	if err != nil {
		return err
	}
	return errors.Join(Batches(trace, report, writer.Write), writer.Close())
}

// forwardOnly lets an Arrow file be written to a pipe. The Arrow writer needs a Seek method, but only to ask for its
// position.
type forwardOnly struct {
	io.Writer
	position int64
}

func (f *forwardOnly) Write(data []byte) (int, error) {
	written, err := f.Writer.Write(data)
	f.position += int64(written)
	return written, err
}

func (f *forwardOnly) Seek(offset int64, whence int) (int64, error) {
	if offset != 0 || whence != io.SeekCurrent {
		return 0, errors.ErrUnsupported
	}
	return f.position, nil
}
