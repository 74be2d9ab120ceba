#let page-of = json("page.json")
#set document(title: page-of.title, date: none)
#set page(paper: "a4", margin: 48pt)
#set text(font: "DejaVu Sans", size: 9.5pt)
#show heading.where(level: 1): set text(size: 16pt)
#show heading.where(level: 2): set text(size: 12pt)
#let shaded(fill, body) = block(fill: rgb(fill), inset: 5pt, width: 100%, body)

// A block is known by its fields.
#let show-block(part) = if "rows" in part {
  block(strong(part.title))
  set text(size: 8pt)
  table(
    columns: part.header.enumerate().map(((place, _)) => if place == 0 { 1fr } else { auto }),
    align: part.header.map(name => if name in part.text_columns { left } else { right }),
    stroke: (x: none, y: 0.4pt + rgb("#d5d9de")),
    ..part.header.map(strong),
    ..part.rows.flatten(),
  )
} else if "caption" in part {
  image(part.name + ".png", width: 100%)
  block(text(size: 8pt, part.caption))
} else if "lead" in part {
  par(if part.lead != "" { strong(part.lead + ": ") } + part.text)
} else {
  shaded("#f3f5f7", text(font: "DejaVu Sans Mono", size: 8pt, part.text))
}

#let body = {
  heading(level: 1, page-of.title)
  block(text(fill: rgb("#4d5560"), page-of.date))
  if page-of.warning != none { shaded("#fff3d6", page-of.warning) }
  for section in page-of.sections {
    heading(level: 2, section.title)
    section.blocks.map(show-block).join()
  }
}

// What would overflow the page is set smaller.
#layout(room => {
  let whole = block(width: room.width, body)
  scale(calc.min(1, 0.99 * room.height / measure(whole).height) * 100%, origin: top + left, reflow: true, whole)
})
