package report

import (
	_ "embed" // for the parts of the page
	"html/template"
	"io"
	"strings"

	"evenkeel.dev/evenkeel/internal/cli/output"
	"evenkeel.dev/evenkeel/internal/cli/page"
)

var (
	//go:embed page/page.html
	pageTemplate string
	//go:embed page/page.css
	pageStyle string
	//go:embed page/dom.js
	domScript string
	//go:embed page/nodes.js
	nodesScript string
	//go:embed page/page.js
	mainScript string
)

// WriteHTML writes one page that draws the report and needs no other file.
func WriteHTML(w io.Writer, report Report) error {
	layout, err := template.New("page").Parse(pageTemplate)
	if err != nil {
		return err
	}
	var table strings.Builder
	if err := WriteTable(&table, report); err != nil {
		return err
	}
	return layout.Execute(w, struct {
		page.Parts
		Title, Table string
		Picture      picture
	}{
		Parts:   page.With(pageStyle, domScript+nodesScript+mainScript),
		Title:   output.Printable(strings.Join(report.schedulers(), " and ")),
		Table:   table.String(),
		Picture: pictureOf(report),
	})
}
