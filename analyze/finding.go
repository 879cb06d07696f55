package analyze

import (
	"cmp"

	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
)

func findingOf(found *model.Finding) Finding {
	call := found.Call
	finding := Finding{
		Rule: found.Rule, Cause: found.Cause, Layer: string(cmp.Or(found.Layer, call.Operation.Layer)), Rank: call.Process.Rank,
		Call: call.Operation.Name, Site: call.Place(), Function: call.Process.Sites[call.Site].Function, Host: call.Process.Host,
		Count: found.Count, Message: call.Operation.Name + " " + found.Message, Explanation: found.Explanation,
		Want: found.Want, Got: found.Got, Element: found.Element, Stack: stackOf(call.Process.Process), Moment: momentOf(call),
	}
	for _, line := range found.Lines {
		finding.Steps = append(finding.Steps, Step{Rank: line.Call.Process.Rank, Site: line.Call.Place(), Text: line.Text,
			Call: line.Call.Operation.Name, Moment: momentOf(line.Call)})
	}
	return finding
}

func momentOf(call model.Call) Moment {
	return Moment{Process: call.Process.Name, Seq: call.Seq, Time: call.Time + call.Process.ClockOffset}
}
