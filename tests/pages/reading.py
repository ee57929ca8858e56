"""What a reader does with a page."""

from xml.etree import ElementTree

HOSTILE = "</script><b>x"


def card(page, title):
    return page.locator("section", has=page.locator("h2", has_text=title)).first


def readouts(page, title):
    return [float(text) for text in card(page, title).locator(".key b").all_inner_texts()]


def saved(page, title):
    """The name and the words of the SVG file that a card's button saves."""
    with page.expect_download() as download:
        card(page, title).locator(".save").click()
    root = ElementTree.parse(download.value.path()).getroot()
    return download.value.suggested_filename, "\n".join(root.itertext())


def swipe(page, target, right, down):
    target.scroll_into_view_if_needed()
    box, finger = target.bounding_box(), page.context.new_cdp_session(page)
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    for part in range(5):
        at = [{"x": x + right * part / 4, "y": y + down * part / 4}]
        kind = "touchMove" if part else "touchStart"
        finger.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": at})
    finger.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
