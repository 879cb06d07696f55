package capture

import "github.com/verbatim-hpc/verbatim/schema"

// applyOmission adds to a manifest what the recorder noted of the user's selection.
func applyOmission(process *schema.Process, key, value string) {
	switch key {
	case "selected_ranks":
		process.Omissions.Ranks = value
	case "selected_sizes":
		process.Omissions.Sizes = value
	}
}
