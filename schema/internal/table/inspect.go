package table

// CheckPages refuses a file with a page that would decompress to more than the limit, or to more
// than it says. The Parquet library would allocate whatever such a page asks for.
func CheckPages(path string) error {
	_, err := readFooter(path, func(f *openFile, metadata *footer) error {
		for _, group := range metadata.RowGroups {
			for _, chunk := range group.Columns {
				if err := checkChunk(f, chunk); err != nil {
					return err
				}
			}
		}
		return nil
	})
	return err
}

func checkChunk(f *openFile, chunk columnChunk) error {
	limit := int64(maxPageBytes)
	if len(chunk.Metadata.Path) > 1 {
		limit = maxListPageBytes
	}
	for pages := chunk.pages(); pages.start < pages.end; {
		p, err := pages.next(f, limit)
		if err != nil {
			return err
		}
		if _, err := p.contents(f); err != nil {
			return err
		}
	}
	return nil
}
