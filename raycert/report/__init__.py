"""Tables, figures and the page, made from a `report.Report`. Only `canvas` is private."""
