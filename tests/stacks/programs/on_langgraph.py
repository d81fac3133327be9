from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from rooms import QUESTION, URL, book_room, done, get_quote

model = ChatOpenAI(model="m", base_url=URL).bind_tools([get_quote, book_room])
graph = StateGraph(MessagesState)
graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
graph.add_node("tools", ToolNode([get_quote, book_room], handle_tool_errors=True))
graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
done("plain", graph.compile(name="desk").invoke({"messages": [QUESTION]})["messages"][-1].content)
