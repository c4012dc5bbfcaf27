"""The Gradio page: its theme, settings and tabs. Each panel is an HTML file with a script of the same name."""

import os
from pathlib import Path

from fastapi import FastAPI

from asr.text.languages import chinese_script
from asr.web.service import Service

STATIC = Path(__file__).with_name("static")


def mount_page(app: FastAPI, service: Service) -> None:
    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"  # read when Gradio is imported
    import gradio as gr

    def panel(name: str, **props: object) -> None:
        script = f"import(new URL('lockstep/{name}.js', document.baseURI))"
        html, on_load = (
            (STATIC / f"{name}.html").read_text(encoding="utf-8"),
            f"{script}.then(it => it.mount(element, props))",
        )
        gr.HTML(html, js_on_load=on_load, apply_default_css=False, elem_id=name, elem_classes="ls-panel", **props)

    with gr.Blocks(title="Lockstep", analytics_enabled=False) as page:
        panel("masthead", upload_megabytes=service.limits.upload_megabytes)
        with gr.Row(equal_height=False):
            with gr.Column(scale=4, min_width=300), gr.Tabs():
                for name in ("live", "files", "alignment"):
                    with gr.Tab(name.title()):
                        panel(name, upload_megabytes=service.limits.upload_megabytes)
            with gr.Column(scale=1, min_width=220):
                language = service.defaults.language or ""
                language = {None: language, "t2s": "zh-CN"}.get(chinese_script(language), "zh-TW")
                hotwords, verbatim = "\n".join(service.defaults.hotwords), str(service.defaults.verbatim).lower()
                panel("settings", language=language, hotwords=hotwords, verbatim=verbatim)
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
