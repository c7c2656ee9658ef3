package report

import (
	"crypto/sha256"
	_ "embed" // for the parts of the page
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"strings"

	"evenkeel.dev/evenkeel/internal/cli/output"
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
//
// Users' text reaches the page only through the template's escaping, and the script only ever makes
// text nodes of it. Besides, the page's policy allows no request, and no script or style but its own.
func WriteHTML(w io.Writer, report Report) error {
	page, err := template.New("page").Parse(pageTemplate)
	if err != nil {
		return err
	}
	var table strings.Builder
	if err := WriteTable(&table, report); err != nil {
		return err
	}
	script := domScript + nodesScript + mainScript
	return page.Execute(w, struct {
		Title, Policy, Table string
		Style                template.CSS
		Script               template.JS
		Picture              picture
	}{
		Title:   output.Printable(strings.Join(report.schedulers(), " and ")),
		Policy:  fmt.Sprintf("default-src 'none'; base-uri 'none'; img-src data:; style-src %s; script-src %s", hashSource(pageStyle), hashSource(script)),
		Table:   table.String(),
		Style:   template.CSS(pageStyle),
		Script:  template.JS(script),
		Picture: pictureOf(report),
	})
}

// hashSource returns the hash by which a content security policy allows an inline script or style. A browser
// turns CRLF, which a checkout on Windows may have put in, into LF before it hashes.
func hashSource(text string) string {
	sum := sha256.Sum256([]byte(strings.ReplaceAll(text, "\r\n", "\n")))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}
