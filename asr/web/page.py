"""The Gradio page: its theme, settings and tabs. Each tab's panel is an HTML file with a script of the same name."""

import os
from pathlib import Path

from fastapi import FastAPI

from asr.text.languages import LANGUAGE_NAMES
from asr.web.service import Service

STATIC = Path(__file__).with_name("static")
_SHARE_SETTINGS = "(model, language, hotwords) => { window.lockstepSettings = { model, language, hotwords }; }"


def mount_page(app: FastAPI, service: Service) -> None:
    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"  # read when Gradio is imported
    import gradio as gr

    labels, defaults = service.registry.labels, service.defaults
    languages = [("Detect", "auto"), *((name, code) for code, name in LANGUAGE_NAMES.items())]
    with gr.Blocks(title="Lockstep", analytics_enabled=False) as page:
        gr.HTML("<h1>Lockstep</h1><p>Speech to text, in step with the audio.</p>", elem_id="masthead")
        with gr.Row(equal_height=False):
            with gr.Column(scale=3, min_width=300), gr.Tabs():
                for name in ("live", "files", "alignment"):
                    with gr.Tab(name.title()):
                        script = f"import(new URL('lockstep/{name}.js', document.baseURI))"
                        gr.HTML(
                            (STATIC / f"{name}.html").read_text(encoding="utf-8"),
                            js_on_load=f"{script}.then(panel => panel.mount(element, props))",
                            apply_default_css=False,
                            elem_id=name,
                            elem_classes="ls-panel",
                            upload_megabytes=service.limits.upload_megabytes,
                        )
            with gr.Column(scale=1, min_width=220, elem_id="settings"):
                settings = [
                    gr.Dropdown(labels, value=labels[0], label="Model", filterable=False, interactive=True),
                    gr.Dropdown(languages, value=defaults.language or "auto", label="Language", interactive=True),
                    gr.Textbox(
                        "\n".join(defaults.hotwords),
                        label="Hotwords",
                        info="Names and terms to favour, one on each line",
                        lines=3,
                        max_lines=8,
                        interactive=True,
                    ),
                ]
        gr.on([page.load, *(each.change for each in settings)], None, settings, js=_SHARE_SETTINGS)
    # Plain names, since Gradio's own fonts would come from another host.
    theme = gr.themes.Base(
        primary_hue="teal",
        secondary_hue="teal",
        neutral_hue="slate",
        font=["system-ui", "sans-serif"],
        font_mono=["monospace"],
    )
    closed = {"run_history": False, "enable_monitoring": False, "ssr_mode": False, "mcp_server": False, "pwa": False}
    style = (STATIC / "style.css").read_text(encoding="utf-8")
    icon = str(STATIC / "icon.svg")
    head = f"<style>{style}</style>"
    gr.mount_gradio_app(app, page, "/", footer_links=[], theme=theme, head=head, favicon_path=icon, **closed)
