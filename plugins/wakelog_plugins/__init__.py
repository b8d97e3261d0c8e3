"""The plugins that come with Wakelog. They use only what outside plugins may."""
